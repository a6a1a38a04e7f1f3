"""Image generation with mflux's diffusion models, split as a pipeline of blocks."""
