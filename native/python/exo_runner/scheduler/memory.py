"""What caches cost on each rank, and how much of that the node allows."""

import bisect
import time
from dataclasses import dataclass

import numpy as np
from mlx_lm.models.cache import KVCache
from numpy.typing import NDArray

from exo_runner.engines.mlx import parts
from exo_runner.engines.mlx.model import Cache

# A number of bytes for each rank.
Bytes = NDArray[np.int64]

UNLIMITED = 1 << 60
# mlx-lm allocates so many tokens ahead.
SLACK: int = KVCache.step
# Another program's need for memory often passes. For so long, a job that it displaces only waits.
_GRACE_SECONDS = 20.0


@dataclass(frozen=True)
class Footprint:
    """The bytes that one rank's layers cache for one sequence."""

    per_token: int
    # Of the state that cannot be trimmed: what sliding windows take for each token, the widest of
    # them, and the rest.
    per_window_token: int
    window: int
    fixed: int

    @classmethod
    def of(cls, cache: Cache) -> "Footprint":
        """Measures a cache that has read something."""
        windows = [part for part in parts.stateful(cache) if hasattr(part, "keys")]
        others = [part for part in parts.stateful(cache) if not hasattr(part, "keys")]
        return cls(
            per_token=sum(map(_bytes_per_token, parts.growing(cache))),
            per_window_token=sum(map(_bytes_per_token, windows)),
            window=max((getattr(part, "max_size", UNLIMITED) for part in windows), default=0),
            fixed=sum(map(_bytes_of_state, others)),
        )

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(
            self.per_token + other.per_token,
            self.per_window_token + other.per_window_token,
            max(self.window, other.window),
            self.fixed + other.fixed,
        )

    def snapshot(self, length: int) -> int:
        return self.fixed + self.per_window_token * min(length + SLACK, self.window)

    def sequence(self, length: int) -> int:
        return self.per_token * (length + SLACK) + self.snapshot(length)


def _bytes_per_token(part: parts.Part) -> int:
    return 0 if part.keys is None else int(part.nbytes // part.keys.shape[2])


def _bytes_of_state(part: parts.Part) -> int:
    try:
        return int(part.nbytes)
    except (AttributeError, NotImplementedError):  # A family's own kind of cache need not say.
        return 0


class Memory:
    """Rank 0's account for all ranks. Something fits only if it fits on the tightest."""

    def __init__(self, footprints: list[Footprint], rooms: list[int], *, padded: bool) -> None:
        """`rooms` is what each rank's device has left, which its node may not know."""
        self._footprints = footprints
        self._rooms = self._budget = np.array(rooms, np.int64)
        self._earlier: list[tuple[float, Bytes]] = []  # Budgets, with when each was replaced.
        self._padded = padded

    def allow(self, budget: list[int]) -> None:
        if self._budget is not self._rooms:
            self._earlier = [*self._recent(), (time.monotonic(), self._budget)]
        self._budget = np.minimum(self._rooms, budget)

    def may_hold_soon(self, cost: Bytes) -> bool:
        return self.holds(cost) or any((cost <= budget).all() for _, budget in self._recent())

    def _recent(self) -> list[tuple[float, Bytes]]:
        return [each for each in self._earlier if time.monotonic() - each[0] < _GRACE_SECONDS]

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
