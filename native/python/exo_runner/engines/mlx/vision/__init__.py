"""Multimodal input. Only `families` and `weights` need mlx-vlm."""
