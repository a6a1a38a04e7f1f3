"""Gives freed memory back to the operating system."""

import ctypes

import mlx.core as mx

# glibc keeps what a program frees in small blocks, and maps large ones anew. So a cache that is
# copied from spans into one array would be resident twice. Other allocators have no such function.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def trim() -> None:
    if _malloc_trim:
        _malloc_trim(0)


def release() -> None:
    """Also the buffers that MLX keeps for reuse."""
    mx.clear_cache()
    trim()
