"""Rank 0's view of all ranks: batches go in, and their results come out in the same order."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from exo_runner.protocol.engine import Result, Samples
from exo_runner.protocol.ranks import PENDING, Step
from exo_runner.protocol.sampling import SamplingParams
from exo_runner.protocol.trace import now_us

from .timeline import Clocks
from .worker import Worker, category


class Batch(Protocol):
    step: Step
    runs_ahead: bool

    def sampling(self) -> list[SamplingParams]: ...


@dataclass
class _Flight:
    batch: Batch
    submitted_us: int
    forward_us: int
    # As rank 0 passed it on, and once it has `landed`, as it came back.
    step: Step
    landed: bool = False
    read: Callable[[], Samples] | None = None


class Executor:
    def __init__(self, worker: Worker, depth: int) -> None:
        self._worker = worker
        self._depth = depth
        self._flights: deque[_Flight] = deque()
        self._clocks = Clocks()
        self._last_result_us = 0

    @property
    def busy(self) -> bool:
        return bool(self._flights)

    def has_room(self) -> bool:
        return len(self._flights) < self._depth

    def submit(self, batch: Batch) -> None:
        if batch.runs_ahead:
            self._land(self._flights[0])
        began = now_us()
        step, forward_us = self._worker.run(batch.step, began, self._resolve)
        self._flights.append(_Flight(batch, began, forward_us, step))

    def next_result(self) -> Result:
        flight = self._flights.popleft()
        step, timeline = flight.batch.step, self._worker.timeline
        began = self._land(flight)
        samples = flight.read() if flight.read else None
        if samples:
            name = "head" if flight.step.hidden else "sample"
            timeline.add(step.traced, name, category(step, "compute"), began)

        receipts, ended = flight.step.receipts, now_us()
        since, self._last_result_us = max(flight.submitted_us, self._last_result_us), ended
        others = (self._clocks.by_rank_0(n, r.intervals) for n, r in enumerate(receipts) if n)
        return Result(
            samples,
            replies=[receipt.replies for receipt in receipts],
            intervals=[timeline.take(), *others],
            seconds=(ended - since) / 1e6,
            slowest_stage_seconds=max(flight.forward_us, *(r.forward_us for r in receipts)) / 1e6,
        )

    def idle(self) -> None:
        """The scheduler's last step has told every rank."""

    def _land(self, flight: _Flight) -> int:
        """Waits for the step to return, queues its sampling, and says when that began."""
        if flight.landed:
            return now_us()
        flight.landed = True
        if self._worker.channel:
            flight.step, returned_us = self._worker.receive()
            self._clocks.observe(flight.step.receipts, returned_us)
        began = now_us()
        if flight.step.samples:
            read = self._worker.engine.sample(flight.batch.sampling(), flight.step)
            flight.read = functools.cache(read)
        return began

    def _resolve(self, step: Step) -> Step:
        """The device has sampled by now, since this rank's layers needed the tokens too."""
        if [PENDING] not in step.tokens:
            return step
        oldest = self._flights[0]
        assert oldest.read
        sampled = dict(zip(oldest.step.sequences, oldest.read().tokens, strict=True))
        rows = zip(step.sequences, step.tokens, strict=True)
        tokens = [[max(sampled[each], 0)] if row == [PENDING] else row for each, row in rows]
        return replace(step, tokens=tokens)
