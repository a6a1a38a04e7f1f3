"""Lets a language model read images. Only `tower` and what it imports need mlx-vlm."""
