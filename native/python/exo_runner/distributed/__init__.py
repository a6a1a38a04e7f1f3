"""The channel between ranks, and the executor that keeps several batches in flight on it."""
