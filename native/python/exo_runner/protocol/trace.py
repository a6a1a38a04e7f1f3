"""Trace spans, from the rank that measures them to the output that carries them to the node."""

import time

from msgspec import Struct
from msgspec.structs import replace

from .messages import Output, Span, Trace

# How often a job's spans are sent with a token. That bounds what a failure loses.
_SEND_US = 2_000_000
_MAX_SPANS = 20_000


def now_us() -> int:
    return time.monotonic_ns() // 1000


class Interval(Struct, frozen=True, array_like=True):
    """Time that one rank spent on these sequences."""

    sequences: list[int]
    name: str
    category: str
    start_us: int
    duration_us: int


class JobTrace:
    """The spans of one job that have yet to go to the node."""

    def __init__(self) -> None:
        self._origin = self._sent_at = now_us()
        self._marked: int | None = self._origin
        self._remote_since = self._origin
        self._spans: list[Span] = []
        self._capacity = _MAX_SPANS

    @property
    def has_capacity(self) -> bool:
        return self._capacity > 0

    def accepted(self) -> None:
        self._mark("tokenize", "intake/compute")

    def started(self) -> None:
        self._mark("queue", "queue/wait")
        self._marked = None

    def began_remote_prefill(self) -> None:
        self._remote_since = now_us()

    def ended_remote_prefill(self) -> None:
        began = self._remote_since
        self.add(0, Interval([], "remote prefill", "prefill/remote", began, now_us() - began))

    def add(self, rank: int, interval: Interval) -> None:
        """The interval is by rank 0's clock."""
        if self.has_capacity:
            self._capacity -= 1
            start, duration = interval.start_us - self._origin, interval.duration_us
            self._spans.append(Span(interval.name, interval.category, rank, start, duration))

    def is_due(self, output: Output) -> bool:
        first_or_last = self._sent_at == self._origin or output.finish is not None
        waited = first_or_last or now_us() - self._sent_at >= _SEND_US
        return waited and (self.has_capacity or bool(self._spans))

    def attach(self, output: Output) -> Output:
        spans, self._spans, self._sent_at = self._spans, [], now_us()
        return replace(output, trace=Trace(self._sent_at - self._origin, spans))

    def _mark(self, name: str, category: str) -> None:
        if self._marked is not None:
            began, self._marked = self._marked, now_us()
            self.add(0, Interval([], name, category, began, self._marked - began))
