"""What caches cost on each rank, and how much of that the node allows."""

import bisect
import operator
from collections.abc import Callable

from exo_runner.protocol.engine import Capabilities

# A budget often shrinks only briefly, so a job that no longer fits waits this long first.
_GRACE_SECONDS = 20.0


class Bytes(list[int]):
    """A number of bytes for each rank. Every step adds these, and NumPy is slow on cold caches."""

    def plus(self, other: "Bytes") -> "Bytes":
        return Bytes(map(operator.add, self, other))

    def minus(self, other: "Bytes") -> "Bytes":
        return Bytes(map(operator.sub, self, other))

    def within(self, limit: "Bytes") -> bool:
        return all(map(operator.le, self, limit))


class Memory:
    """Memory accounting for all ranks. Something fits only if it fits on every rank."""

    def __init__(self, ranks: list[Capabilities], clock: Callable[[], float]) -> None:
        self._footprints = [rank.footprint for rank in ranks]
        self._capacities = self._budget = Bytes(rank.capacity for rank in ranks)
        self._earlier: list[tuple[float, Bytes]] = []  # Budgets, with when each was replaced.
        self._padded = any(rank.padded for rank in ranks)
        self._clock = clock

    def allow(self, budget: list[int]) -> None:
        if self._budget is not self._capacities:
            self._earlier = [*self._recent(), (self._clock(), self._budget)]
        self._budget = Bytes(map(min, zip(self._capacities, budget, strict=True)))

    def may_hold_soon(self, cost: Bytes) -> bool:
        return self.holds(cost) or any(cost.within(budget) for _, budget in self._recent())

    def _recent(self) -> list[tuple[float, Bytes]]:
        return [each for each in self._earlier if self._clock() - each[0] < _GRACE_SECONDS]

    def holds(self, cost: Bytes) -> bool:
        return cost.within(self._budget)

    def thousandths(self, cost: Bytes) -> int:
        """How much of its budget a cost takes on the rank where that is most."""
        by_rank = zip(cost, self._budget, strict=True)
        return min(max(-(-1000 * used // max(budget, 1)) for used, budget in by_rank), 1000)

    def sequences(self, lengths: list[int]) -> Bytes:
        if self._padded and lengths:
            lengths = [max(lengths)] * len(lengths)
        return Bytes(sum(map(rank.sequence, lengths)) for rank in self._footprints)

    def everywhere(self, size: int) -> Bytes:
        return Bytes([size] * len(self._footprints))

    def span(self, tokens: int) -> Bytes:
        return Bytes(rank.per_token * tokens for rank in self._footprints)

    def snapshot(self, length: int) -> Bytes:
        return Bytes(rank.snapshot(length) for rank in self._footprints)

    def longest(self, below: int) -> int:
        """How many tokens one sequence may have."""
        lengths = range(1, below)
        return bisect.bisect(lengths, False, key=lambda n: not self.holds(self.sequences([n])))
