"""Sizes the decode batch by trial: it grows for as long as more rows add throughput.

Where that ends depends on the device, the model and the contexts, so it is measured.
"""

import statistics
from typing import NamedTuple

# Sizes are whole tiles of the matrix kernels.
_TILE = 8
# A verdict takes the median of this many steps, so a stall or two does not sway it.
_STEPS = 9
_WORTHWHILE_GAIN = 1.05
# A batch grows only if its steps stay this short, and shrinks once they are half as long again.
_TOLERABLE_SECONDS, _INTOLERABLE_SECONDS = 0.5, 0.75
# The full steps between a setback and the next trial. Each setback in a row doubles them.
_FIRST_PAUSE, _LONGEST_PAUSE = 128, 2048


class _Pace(NamedTuple):
    rows: float
    seconds: float
    tokens_per_second: float


class BatchSizer:
    def __init__(self, least: int, most: int) -> None:
        # The size that has proved itself.
        self.settled = least
        self._least, self._most = least, most
        self._steps: list[_Pace] = []
        # During a trial, the throughput at the settled size.
        self._to_beat: float | None = None
        self._pause, self._next_pause = 0, _FIRST_PAUSE

    @property
    def size(self) -> int:
        """The most rows for the next step."""
        return self.settled if self._to_beat is None else min(2 * self.settled, self._most)

    def observe(self, rows: int, wanted: int, tokens: int, seconds: float) -> None:
        """A step of `rows`, out of the `wanted`, made `tokens` in `seconds`."""
        # Any fewer could not show a worthwhile gain.
        crowded = wanted >= self.settled + self.settled // _TILE
        step = _Pace(rows, seconds, tokens / max(seconds, 1e-6))
        if self._to_beat is None:
            self._watch(step, crowded=crowded)
        elif not crowded:
            self._settle(self.settled)
        elif rows > self.settled and (pace := self._measure(step)):
            gains = pace.tokens_per_second >= _WORTHWHILE_GAIN * self._to_beat
            if gains and pace.seconds <= _TOLERABLE_SECONDS:
                self._next_pause = _FIRST_PAUSE
                self._settle(_whole_tiles(pace.rows))
            else:
                self._back_off(self.settled)

    def _watch(self, step: _Pace, *, crowded: bool) -> None:
        if step.rows > self.settled:
            return  # It was in flight when the size fell.
        self._pause = max(self._pause - (step.rows == self.settled), 0)
        if step.rows <= self.settled // 2 or not (pace := self._measure(step)):
            return
        may_grow = crowded and not self._pause and pace.rows == self.settled < self._most
        if pace.seconds > _INTOLERABLE_SECONDS and self.settled > self._least:
            self._back_off(_whole_tiles(self.settled / 2))
        elif may_grow and pace.seconds < _TOLERABLE_SECONDS:
            self._to_beat = pace.tokens_per_second

    def _measure(self, step: _Pace) -> _Pace | None:
        """The medians, each time that there are enough steps."""
        self._steps.append(step)
        if len(self._steps) < _STEPS:
            return None
        steps, self._steps = self._steps, []
        return _Pace(*map(statistics.median, zip(*steps, strict=True)))

    def _back_off(self, size: int) -> None:
        self._pause, self._next_pause = self._next_pause, min(2 * self._next_pause, _LONGEST_PAUSE)
        self._settle(size)

    def _settle(self, size: int) -> None:
        self.settled = max(self._least, min(size, self._most))
        self._steps, self._to_beat = [], None


def _whole_tiles(rows: float) -> int:
    return int(-(-rows // _TILE)) * _TILE
