"""Guesses with a small model of the same vocabulary, which rank 0 runs by itself."""

import time
from collections.abc import Callable

import mlx.core as mx
import numpy as np

from .frontend.sampling import Scores
from .plan import Change, Drop, Mark, Plan, Rewind
from .protocol.messages import Phase
from .scheduler.chunking import ChunkSizer
from .scheduler.prefix_cache import common_length
from .stage import Stage

_CHUNK_SECONDS = 0.25
_ONLY = 0


class Draft:
    """It has one cache, which follows whichever sequence it is asked about."""

    def __init__(self, stage: Stage, *, trimmable: bool) -> None:
        self._stage = stage
        self._trimmable = trimmable
        self._chunks = ChunkSizer()
        self._read: list[int] = []
        self._changes: list[Change] = []
        self._missed = 0.0
        self._salt = ""

    def forget(self) -> None:
        self._read, self._changes = [], []
        self._stage.run(Plan(Phase.IDLE, [Drop(_ONLY)]))

    def catch_up(self, tokens: list[int], salt: str, worth: float) -> bool:
        """Returns whether `guess` may follow, which would save `worth` seconds.

        Nobody knows how long an answer will be. So a draft that is far behind reads on only as
        fast as the savings that it misses add up, and a short answer loses little.
        """
        shared = common_length(self._read, tokens[:-1]) if salt == self._salt else 0
        self._salt = salt
        if shared < len(self._read) and self._trimmable:
            self._rewind_to(shared)
        elif shared < len(self._read):
            self._changes.append(Drop(_ONLY))
            self._read = []

        size = self._chunks.size(_CHUNK_SECONDS)
        if len(tokens) - len(self._read) <= size:
            return True
        self._missed += worth
        if self._missed < _CHUNK_SECONDS:
            return False
        self._missed = 0.0
        began = time.monotonic()
        self._run(tokens[len(self._read) :][:size], samples=0)
        self._chunks.observe(size, time.monotonic() - began, _CHUNK_SECONDS)
        return False

    def guess(
        self, tokens: list[int], count: int, choose: Callable[[Scores, int], int]
    ) -> list[int]:
        """`choose` takes scores, and how far ahead of the sequence they are."""
        guesses = [choose(self._scores(tokens[len(self._read) :]), 0)]
        if not self._trimmable:
            self._changes.append(Mark(_ONLY))
        while len(guesses) < count:
            guesses.append(choose(self._scores(guesses[-1:]), len(guesses)))
        if not self._trimmable:
            self._rewind_to(len(tokens))
        return guesses

    def _rewind_to(self, length: int) -> None:
        self._changes.append(Rewind(_ONLY, len(self._read) - length))
        del self._read[length:]

    def _scores(self, tokens: list[int]) -> Scores:
        logits = self._run(tokens, samples=1)
        assert logits is not None
        scores: Scores = np.array(logits.astype(mx.float32))[0, 0]
        # A broken draft may guess badly, but not end the answer.
        return np.nan_to_num(scores, posinf=0, neginf=0)

    def _run(self, tokens: list[int], *, samples: int) -> mx.array | None:
        changes, self._changes = self._changes, []
        self._read += tokens
        phase = Phase.DECODING if samples else Phase.PREFILLING
        return self._stage.run(Plan(phase, changes, [_ONLY], [tokens], samples))
