"""Admission and preemption: which sequences may hold KV within the memory budget."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from .cache_manager import CacheManager
from .fair_queue import owner_of
from .sequence import Sequence


@dataclass(frozen=True)
class Decision:
    """Requeue the preempted, and then admit one sequence or end it as too long."""

    preempted: list[Sequence]
    admitted: Sequence | None = None
    too_long: Sequence | None = None


class _Shares:
    """How many of the running sequences each caller has, and each of its requests."""

    def __init__(self, running: Iterable[Sequence]) -> None:
        owners = [owner_of(each.job) for each in running]
        self._groups, self._callers = Counter(owners), Counter(caller for caller, _ in owners)

    def of(self, sequence: Sequence) -> tuple[int, int]:
        owner = owner_of(sequence.job)
        return self._callers[owner[0]], self._groups[owner]

    def then_by_age(self, sequence: Sequence) -> tuple[int, int, int]:
        return *self.of(sequence), sequence.id


def decide(
    running: list[Sequence], waiting: list[Sequence], cache: CacheManager, max_running: int
) -> Decision | None:
    """The next change: admit from the caller with the fewest, preempt from that with the most."""

    def fit(sequences: list[Sequence]) -> bool:
        return len(sequences) <= max_running and cache.memory.holds(cache.cost(sequences))

    if running and not fit(running):
        return Decision([max(running, key=_Shares(running).then_by_age)])
    if not waiting:
        return None

    entrant = min(waiting, key=_Shares(running).then_by_age)
    if not cache.memory.may_hold_soon(cache.cost([entrant])):
        return Decision([], too_long=entrant)
    staying, preempted = running.copy(), []
    while not fit([*staying, entrant]):
        victim = max(staying, key=_Shares(staying).then_by_age, default=None)
        if victim is None:
            return None
        staying.remove(victim)
        # Preemption costs a prefill, so it must make shares more even. That also prevents cycles.
        shares = _Shares(staying)
        if shares.of(victim) <= shares.of(entrant):
            return None
        preempted.append(victim)
    return Decision(preempted, admitted=entrant)
