"""Sizes prefill chunks by the time that they may take, since every other stream waits for each."""

_SMALLEST, _LARGEST = 8, 2048
_FIRST_RATE = 64.0
_MAX_GROWTH = 4


class ChunkSizer:
    def __init__(self) -> None:
        self._rate = _FIRST_RATE

    def size(self, seconds: float) -> int:
        whole_tiles = int(self._rate * seconds) // _SMALLEST * _SMALLEST
        return max(_SMALLEST, min(whole_tiles, _LARGEST))

    def observe(self, tokens: int, seconds: float, allowed: float) -> None:
        if tokens < self.size(allowed) and seconds < allowed:
            return  # A short chunk is mostly overhead, and says little about a full one.
        self._rate = min(tokens / max(seconds, 1e-6), _MAX_GROWTH * tokens / allowed)
