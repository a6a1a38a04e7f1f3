"""What one rank spends its time on, in the steps that hold a traced job."""

import time
from collections import deque
from typing import NamedTuple

# Rank 0 collects every few seconds. Only those of cancelled jobs can pile up.
_MOST_LAPS = 20_000


class Lap(NamedTuple):
    sequences: list[int]
    name: str
    category: str
    start_us: int
    duration_us: int


def now_us() -> int:
    return time.monotonic_ns() // 1000


class Timeline:
    """Works as a stopwatch does: each lap begins where the last one ended."""

    def __init__(self) -> None:
        self._laps: deque[Lap] = deque(maxlen=_MOST_LAPS)
        self._sequences: list[int] = []
        self._phase = ""
        self._since = 0

    def begin(self, sequences: list[int], phase: str) -> None:
        """Time a step for these sequences. With none, laps are not recorded."""
        self._sequences, self._phase = sequences, phase
        if sequences:
            self._since = now_us()

    def lap(self, name: str, kind: str) -> None:
        if self._sequences:
            began, self._since = self._since, now_us()
            category = f"{self._phase}/{kind}"
            self._laps.append(Lap(self._sequences, name, category, began, self._since - began))

    def take(self) -> list[Lap]:
        laps = list(self._laps)
        self._laps.clear()
        return laps
