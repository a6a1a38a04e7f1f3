"""Sizes prefill chunks by the time that they may take, since every other stream waits for each."""

_SMALLEST, _LARGEST = 8, 2048
# A new request waits for the chunks in flight. So a chunk takes only this share of its time, where
# that leaves it enough tokens to use the hardware well. A pipeline has more, so it halves both.
_BRISK_SHARE, _EFFICIENT_TOKENS = 0.5, 256
_FIRST_RATE = 64.0
_MAX_GROWTH = 4
_CONTEXT_PER_LATENT_TOKEN = 16
# llama.cpp's tools take a prompt in passes of the first size. Below the second, attention differs.
_LLAMA_PASS, _LLAMA_TILE = 512, 64
# Those sizes are worth a chunk that takes this many times as long, if no other request waits.
_STRETCH = 4


class ChunkSizer:
    def __init__(self, stages: int = 1, *, latent: bool = False) -> None:
        """Latent attention expands its whole context for each chunk, however short that is."""
        self._rate = _FIRST_RATE
        self._is_measured = False
        self._latent = latent
        self._divisor = min(stages, 2)

    def size(self, seconds: float, context: int = 0) -> int:
        worthwhile = context // _CONTEXT_PER_LATENT_TOKEN if self._latent else 0
        brisk = max(self._rate * _BRISK_SHARE, _EFFICIENT_TOKENS) / self._divisor
        return _whole_tiles(max(min(self._rate * seconds, brisk), worthwhile))

    def observe(self, tokens: int, seconds: float, allowed: float) -> None:
        if tokens < self.size(allowed) and seconds < allowed:
            return  # A short chunk is mostly overhead, and says little about a full one.
        self._is_measured = True
        credible = _MAX_GROWTH * max(tokens / allowed, self._rate)
        self._rate = min(tokens / max(seconds, 1e-6), credible)

    def end_as_llama(self, seconds: float, start: int, total: int) -> int:
        """Where a chunk ends, so that each token takes the same kernels as in llama.cpp's tools.

        Their rounding differs enough to change a greedy answer. The result may be `total`.
        """
        size = _whole_tiles(self._rate * seconds * (_STRETCH if self._is_measured else 1))
        if size < _LLAMA_TILE:
            return min(start + self.size(seconds), total)
        end_of_pass = min((start // _LLAMA_PASS + 1) * _LLAMA_PASS, total)
        return start + size if start + size + _LLAMA_TILE <= end_of_pass else end_of_pass


def _whole_tiles(tokens: float) -> int:
    return max(_SMALLEST, min(int(tokens) // _SMALLEST * _SMALLEST, _LARGEST))
