"""Sizes prefill chunks by the time that they may take, since every other stream waits for each."""

_SMALLEST, _LARGEST = 8, 2048
_FIRST_RATE = 64.0
_MAX_GROWTH = 4
_CONTEXT_PER_LATENT_TOKEN = 16


class ChunkSizer:
    def __init__(self, *, latent: bool = False) -> None:
        """Latent attention expands its whole context for each chunk, however short that is."""
        self._rate = _FIRST_RATE
        self._latent = latent

    def size(self, seconds: float, context: int = 0) -> int:
        worthwhile = context // _CONTEXT_PER_LATENT_TOKEN if self._latent else 0
        whole_tiles = max(int(self._rate * seconds), worthwhile) // _SMALLEST * _SMALLEST
        return max(_SMALLEST, min(whole_tiles, _LARGEST))

    def observe(self, tokens: int, seconds: float, allowed: float) -> None:
        if tokens < self.size(allowed) and seconds < allowed:
            return  # A short chunk is mostly overhead, and says little about a full one.
        self._rate = min(tokens / max(seconds, 1e-6), _MAX_GROWTH * tokens / allowed)
