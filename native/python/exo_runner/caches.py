"""The caches of the sequences in flight, for this rank's layers."""

from collections.abc import Callable

from .model import Cache


class Caches:
    """Each sequence's cache either stands alone or is a row of the one batch.

    A sequence that runs by itself is always taken out of the batch, since a plain cache needs
    no padding mask, and since some kinds of cache have no batched form.
    """

    def __init__(self, new_cache: Callable[[], Cache]) -> None:
        self._new_cache = new_cache
        self._alone: dict[int, Cache] = {}
        self._rows: list[int] = []
        self._batch: Cache = []

    def select(self, sequences: list[int]) -> Cache:
        """One cache with a row for each sequence, in order. An unknown sequence starts empty."""
        if sequences == self._rows:
            return self._batch
        if len(sequences) > 1 or sequences[0] in self._rows:
            self._split_batch()
        for sequence in sequences:
            if sequence not in self._alone:
                self._alone[sequence] = self._new_cache()
        if len(sequences) == 1:
            return self._alone[sequences[0]]

        by_layer = zip(*(self._alone.pop(sequence) for sequence in sequences), strict=True)
        self._batch = [caches[0].merge(list(caches)) for caches in by_layer]
        self._rows = list(sequences)
        return self._batch

    def drop(self, sequences: list[int]) -> None:
        if any(sequence in self._rows for sequence in sequences):
            self._split_batch()
        for sequence in sequences:
            self._alone.pop(sequence, None)

    def _split_batch(self) -> None:
        """The copies are lazy, so a row that is dropped next costs nothing."""
        for row, sequence in enumerate(self._rows):
            self._alone[sequence] = [cache.extract(row) for cache in self._batch]
        self._rows, self._batch = [], []
