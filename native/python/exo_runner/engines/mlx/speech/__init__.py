"""Serves Whisper. The network, its tokenizer and the alignment of words are mlx-whisper's."""
