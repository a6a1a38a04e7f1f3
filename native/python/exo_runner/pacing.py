"""Sizes prefill chunks to take about a second, since every other stream waits for each one."""

_TARGET_SECONDS = 1.0
_SMALLEST, _FIRST, _LARGEST = 8, 64, 2048
_MAX_GROWTH = 4


class ChunkSizer:
    def __init__(self) -> None:
        self.size = _FIRST

    def observe(self, tokens: int, seconds: float) -> None:
        if tokens < self.size and seconds < _TARGET_SECONDS:
            return  # A short chunk is mostly overhead, and says little about a full one.
        fits = tokens * min(_TARGET_SECONDS / max(seconds, 1e-6), _MAX_GROWTH)
        whole_tiles = int(fits) // _SMALLEST * _SMALLEST
        self.size = max(_SMALLEST, min(whole_tiles, _LARGEST))
