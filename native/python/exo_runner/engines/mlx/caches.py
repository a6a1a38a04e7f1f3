"""This rank's share of every cache: those of the sequences in flight, and the saved prefixes."""

import itertools
from collections.abc import Callable, Iterator

from mlx_lm.models.cache import CacheList

from exo_runner.plan import (
    Change,
    Drop,
    Forget,
    Keep,
    Lend,
    Mark,
    Reserve,
    Restore,
    Rewind,
    SaveSnapshot,
)

from . import parts, rows
from .model import Cache
from .parts import Part, Span


class Caches:
    """Each sequence's cache either stands alone or is a row of the one batch.

    A sequence that runs by itself is always taken out of the batch, since a plain cache needs
    no padding mask, and since some kinds of cache have no batched form.
    """

    def __init__(self, new_cache: Callable[[], Cache], *, padded: bool) -> None:
        """`padded` is for a model that cannot attend row by row."""
        rows.install()
        self._new_cache = new_cache
        self._padded = padded
        self._alone: dict[int, Cache] = {}
        self._rows: list[int] = []
        self._batch: Cache = []
        self._marks: dict[int, list[Part]] = {}
        self._spans: dict[int, list[Span] | Lend] = {}
        self._snapshots: dict[int, list[Part]] = {}

    def select(self, sequences: list[int]) -> Cache:
        """One cache with a row for each sequence, in order. An unknown sequence starts empty."""
        if sequences == self._rows:
            return self._batch
        if len(sequences) == 1:
            return self._own(sequences[0])

        self._split_batch()
        by_layer = list(zip(*map(self._own, sequences), strict=True))
        self._batch = [self._join(list(caches)) for caches in by_layer]
        self._rows = list(sequences)
        for sequence in sequences:
            del self._alone[sequence]
        return self._batch

    def apply(self, changes: list[Change]) -> Iterator[object]:
        """Returns the copies that the changes call for, to be evaluated one layer at a time.

        What is copied and then dropped is thus freed as the copy grows, and what is kept and
        then forgotten is never copied. So only the outcome of the changes has to fit in memory.
        """
        for change in changes:
            self._apply(change)
        return itertools.zip_longest(*map(self._outcome, changes))

    def _apply(self, change: Change) -> None:
        match change:
            case Drop(sequence):
                self._own(sequence)
                del self._alone[sequence]
                self._marks.pop(sequence, None)
            case Reserve(sequence, capacity):
                for part in parts.growing(self._own(sequence)):
                    parts.fill(part, [parts.span_of(part, 0, part.offset)], part.offset, capacity)
            case Mark(sequence):
                self._marks[sequence] = self._snapshot(sequence)
            case Rewind(sequence, tokens):
                for part in parts.growing(self._own(sequence)):
                    part.trim(tokens)
                if (mark := self._marks.pop(sequence, None)) and tokens:
                    parts.overwrite(self._own(sequence), mark)
            case Lend(item):
                self._spans[item] = change
            case Keep(item):
                self._spans[item] = [parts.copy_of(span) for span in self._span(item)]
            case SaveSnapshot(item, sequence):
                self._snapshots[item] = self._snapshot(sequence)
            case Restore(sequence, spans, snapshot, length, capacity):
                by_part = zip(*map(self._span, spans), strict=True)
                for part, pieces in zip(parts.growing(self._own(sequence)), by_part, strict=True):
                    parts.fill(part, list(pieces), length, capacity)
                if snapshot is not None:
                    parts.overwrite(self._own(sequence), self._snapshots[snapshot])
            case Forget(item):
                self._spans.pop(item, None)
                self._snapshots.pop(item, None)

    def _outcome(self, change: Change) -> list[object]:
        match change:
            case Keep(item) if isinstance(kept := self._spans.get(item), list):
                return list(kept)
            case SaveSnapshot(item):
                return [part.state for part in self._snapshots.get(item, [])]
            case Reserve(sequence) | Restore(sequence):
                return [part.state for part in parts.growing(self._alone.get(sequence, []))]
        return []

    def _span(self, item: int) -> list[Span]:
        span = self._spans[item]
        if not isinstance(span, Lend):
            return span
        growing = parts.growing(self._own(span.sequence))
        return [parts.span_of(part, span.start, span.end) for part in growing]

    def _snapshot(self, sequence: int) -> list[Part]:
        return [parts.snapshot_of(part) for part in parts.stateful(self._peek(sequence))]

    def _peek(self, sequence: int) -> Cache:
        """A sequence's cache, only to be read. The batch stays as it is."""
        if sequence in self._rows:
            return [cache.extract(self._rows.index(sequence)) for cache in self._batch]
        return self._alone[sequence]

    def _own(self, sequence: int) -> Cache:
        if sequence in self._rows:
            self._split_batch()
        if sequence not in self._alone:
            self._alone[sequence] = self._new_cache()
        return self._alone[sequence]

    def _join(self, caches: Cache) -> object:
        if type(caches[0]) in rows.KINDS and not self._padded:
            return rows.Rows(caches)
        if type(caches[0]) is CacheList:
            by_part = zip(*(cache.caches for cache in caches), strict=True)
            return CacheList(*(self._join(list(same)) for same in by_part))  # type: ignore[no-untyped-call]
        return caches[0].merge(caches)

    def _split_batch(self) -> None:
        """The copies are lazy, so a row that is dropped next costs nothing."""
        for sequence in self._rows:
            self._alone[sequence] = self._peek(sequence)
        self._rows, self._batch = [], []
