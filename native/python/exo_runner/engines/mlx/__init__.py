"""The engine for safetensors models, on MLX. Importing this package imports none of it."""
