"""Gives freed memory back to the operating system."""

import ctypes

# glibc keeps what a program frees in small blocks, and maps large ones anew. So a cache that is
# copied from spans into one array would be resident twice. Other allocators have no such function.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def trim() -> None:
    if _malloc_trim:
        _malloc_trim(0)
