"""Drafts with a small model of the same vocabulary, which rank 0 runs by itself."""

from collections import defaultdict
from collections.abc import Callable

from exo_runner.protocol.engine import LanguageEngine
from exo_runner.protocol.kv import Drop, Mark, Rewind
from exo_runner.protocol.ranks import PENDING, Step

from .chunking import ChunkSizer
from .prefix_cache import common_length
from .sequence import Sequence

_CHUNK_SECONDS = 0.25


class DraftModel:
    def __init__(
        self, engine: LanguageEngine, clock: Callable[[], float], *, trimmable: bool
    ) -> None:
        self._engine = engine
        self._clock = clock
        self._trimmable = trimmable
        self._chunks = ChunkSizer()
        # The tokens in each sequence's cache.
        self._computed: defaultdict[Sequence, list[int]] = defaultdict(list)
        self._missed_seconds = 0.0

    def free(self, sequence: Sequence) -> None:
        if self._computed.pop(sequence, None):
            self._engine.apply([Drop(sequence.id)])

    def catch_up(self, sequence: Sequence, saving: float) -> bool:
        """Returns whether `propose` may follow, which would save so many seconds.

        Nobody knows how long an answer will be. So a model that is far behind prefills only as
        fast as the savings that it misses add up, and a short answer loses little.
        """
        computed = self._computed[sequence]
        if (right := common_length(computed, sequence.tokens[:-1])) < len(computed):
            self._rewind(sequence, right)
        size = self._chunks.size(_CHUNK_SECONDS)
        if len(sequence.tokens) - len(computed) <= size:
            return True
        self._missed_seconds += saving
        if self._missed_seconds >= _CHUNK_SECONDS:
            self._missed_seconds, began = 0.0, self._clock()
            chunk = sequence.tokens[len(computed) :][:size]
            self._engine.forward(Step(sequences=[sequence.id], tokens=[chunk]))
            computed += chunk
            self._chunks.observe(size, self._clock() - began, _CHUNK_SECONDS)
        return False

    def propose(self, sequence: Sequence, count: int) -> list[int]:
        """All the steps are queued before the first token is read."""
        computed, reads = self._computed[sequence], []
        for ahead in range(count):
            row = [PENDING] if ahead else sequence.tokens[len(computed) :]
            step = Step(sequences=[sequence.id], tokens=[row], samples=1)
            self._engine.forward(step)
            reads.append(self._engine.sample([sequence.request.draft_sampling(ahead)], step))
            if not ahead and not self._trimmable:
                self._engine.apply([Mark(sequence.id)])
        # A broken model may draft badly, but not end the answer.
        drafts = [max(read().tokens[0], 0) for read in reads]
        computed[:] = sequence.tokens + drafts[:-1]
        if not self._trimmable:
            self._rewind(sequence, len(sequence.tokens))
        return drafts

    def _rewind(self, sequence: Sequence, length: int) -> None:
        computed = self._computed[sequence]
        self._engine.apply([Rewind(sequence.id, len(computed) - length)])
        del computed[length:]
