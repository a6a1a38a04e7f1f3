"""Brings the ranks' timelines to rank 0 and onto its clock, and divides them among the jobs."""

from dataclasses import replace

from .distributed.timeline import Lap, Timeline, now_us
from .protocol.messages import Output, Span, Trace
from .ring import Ring

# So often, a job's spans go out with a token. That bounds what a failure loses and clocks drift.
_COLLECT_US = 2_000_000
_MOST_SPANS = 20_000
# The first round also waits for the ranks to finish what they are doing.
_CLOCK_ROUNDS = 4


def collect(timeline: Timeline, ring: Ring | None) -> list[list[Lap]]:
    """All ranks call this together. Rank 0 gets the laps of each, by its own clock."""
    if ring is None:
        return [timeline.take()]
    rounds = [(ring.survey(now_us), now_us()) for _ in range(_CLOCK_ROUNDS)]
    ranks = ring.survey(timeline.take)
    if not ring.is_first:
        return []
    readings, returned = min(rounds, key=lambda each: each[1] - each[0][0])
    return [
        [lap._replace(start_us=lap.start_us - offset) for lap in map(Lap._make, laps)]
        for laps, offset in zip(ranks, clock_offsets(readings, returned), strict=True)
    ]


def clock_offsets(readings: list[int], returned: int) -> list[int]:
    """How far each clock is ahead of rank 0's, given what they read as a message went round.

    All hops are taken to be equally long, so the error is less than the time of the round.
    """
    sent, hops = readings[0], len(readings)
    return [read - sent - (returned - sent) * rank // hops for rank, read in enumerate(readings)]


class JobTrace:
    """The spans of one job that have yet to go to the node."""

    def __init__(self) -> None:
        self._origin = self._sent_at = now_us()
        self._marked: int | None = self._origin
        self._spans: list[Span] = []
        self._room = _MOST_SPANS

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def accepted(self) -> None:
        self._mark("tokenize", "intake/compute")

    def opened(self) -> None:
        self._mark("queue", "queue/wait")
        self._marked = None

    def add(self, rank: int, lap: Lap) -> None:
        if self.has_room:
            self._room -= 1
            start = lap.start_us - self._origin
            self._spans.append(Span(lap.name, lap.category, rank, start, lap.duration_us))

    def is_due(self, output: Output) -> bool:
        first_or_last = self._sent_at == self._origin or output.finish is not None
        waited = first_or_last or now_us() - self._sent_at >= _COLLECT_US
        return waited and (self.has_room or bool(self._spans))

    def attach(self, output: Output) -> Output:
        spans, self._spans, self._sent_at = self._spans, [], now_us()
        return replace(output, trace=Trace(self._sent_at - self._origin, spans))

    def _mark(self, name: str, category: str) -> None:
        if self._marked is not None:
            began, self._marked = self._marked, now_us()
            self.add(0, Lap([], name, category, began, self._marked - began))
