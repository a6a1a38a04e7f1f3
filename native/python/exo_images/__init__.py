"""The runner of image models, on mflux. It speaks the protocol of exo_runner."""
