"""Each engine loads a slice of a model, runs a batch, samples, and holds and moves KV."""
