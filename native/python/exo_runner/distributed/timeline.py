"""What a rank spends its time on in traced steps, and how its clock relates to rank 0's."""

import contextlib
from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from exo_runner.protocol.ranks import RankOutput
from exo_runner.protocol.trace import Interval, now_us

# Clocks drift, so only the latest rounds are compared.
_ROUNDS = 64


class Timeline:
    def __init__(self) -> None:
        self._intervals: list[Interval] = []

    @contextlib.contextmanager
    def timing(self, sequences: list[int], name: str, category: str) -> Iterator[None]:
        """With no sequences, nothing is recorded."""
        began = now_us()
        yield
        self.add(sequences, name, category, began)

    def add(self, sequences: list[int], name: str, category: str, began_us: int) -> None:
        if sequences:
            self._intervals.append(
                Interval(sequences, name, category, began_us, now_us() - began_us)
            )

    def take(self) -> list[Interval]:
        intervals, self._intervals = self._intervals, []
        return intervals


class Clocks:
    """Estimates the ranks' clock offsets from frames that circle the ring, as NTP does.

    All hops are taken to be equally long, so the error is less than the quickest round's transit.
    """

    def __init__(self) -> None:
        self._rounds: deque[tuple[int, list[int]]] = deque(maxlen=_ROUNDS)

    def observe(self, outputs: list[RankOutput], returned_us: int) -> None:
        left = outputs[0].sent_us
        transit = returned_us - left - sum(each.sent_us - each.arrived_us for each in outputs[1:])
        offsets = [0]
        for output in outputs[1:]:
            arrived = left + transit // len(outputs)
            offsets.append(output.arrived_us - arrived)
            left = arrived + output.sent_us - output.arrived_us
        self._rounds.append((transit, offsets))

    def by_rank_0(self, rank: int, intervals: list[Interval]) -> list[Interval]:
        offset = min(self._rounds)[1][rank] if rank and intervals else 0
        return [replace(each, start_us=each.start_us - offset) for each in intervals]
