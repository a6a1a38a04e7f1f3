"""What caches cost on each rank, and how much of that the node allows."""

import bisect
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from exo_runner.protocol.engine import Capabilities

# A number of bytes for each rank.
Bytes = NDArray[np.int64]

# A budget often shrinks only briefly, so a job that no longer fits waits this long first.
_GRACE_SECONDS = 20.0


class Memory:
    """Memory accounting for all ranks. Something fits only if it fits on every rank."""

    def __init__(self, ranks: list[Capabilities], clock: Callable[[], float]) -> None:
        self._footprints = [rank.footprint for rank in ranks]
        self._capacities = self._budget = np.array([rank.capacity for rank in ranks], np.int64)
        self._earlier: list[tuple[float, Bytes]] = []  # Budgets, with when each was replaced.
        self._padded = any(rank.padded for rank in ranks)
        self._clock = clock

    def allow(self, budget: list[int]) -> None:
        if self._budget is not self._capacities:
            self._earlier = [*self._recent(), (self._clock(), self._budget)]
        self._budget = np.minimum(self._capacities, budget)

    def may_hold_soon(self, cost: Bytes) -> bool:
        return self.holds(cost) or any((cost <= budget).all() for _, budget in self._recent())

    def _recent(self) -> list[tuple[float, Bytes]]:
        return [each for each in self._earlier if self._clock() - each[0] < _GRACE_SECONDS]

    def holds(self, cost: Bytes) -> bool:
        return bool((cost <= self._budget).all())

    def thousandths(self, cost: Bytes) -> int:
        """How much of its budget a cost takes on the rank where that is most."""
        return min(int(np.ceil((1000 * cost / np.maximum(self._budget, 1)).max())), 1000)

    def sequences(self, lengths: list[int]) -> Bytes:
        if self._padded and lengths:
            lengths = [max(lengths)] * len(lengths)
        return np.array([sum(map(rank.sequence, lengths)) for rank in self._footprints], np.int64)

    def span(self, tokens: int) -> Bytes:
        return np.array([rank.per_token * tokens for rank in self._footprints], np.int64)

    def snapshot(self, length: int) -> Bytes:
        return np.array([rank.snapshot(length) for rank in self._footprints], np.int64)

    def longest(self, below: int) -> int:
        """How many tokens one sequence may have."""
        lengths = range(1, below)
        return bisect.bisect(lengths, False, key=lambda n: not self.holds(self.sequences([n])))
