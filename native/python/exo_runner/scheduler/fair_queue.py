"""Round-robin over callers, then over a caller's requests, then over a request's items."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from exo_runner.protocol.messages import Job


class HasJob(Protocol):
    @property
    def job(self) -> Job: ...


_T = TypeVar("_T", bound=HasJob)


class FairQueue(Generic[_T]):
    """Each level is in the order of its turns. What is new joins at the back."""

    def __init__(self) -> None:
        self._callers: dict[str, dict[str, list[_T]]] = {}

    def __iter__(self) -> Iterator[_T]:
        return (i for groups in self._callers.values() for items in groups.values() for i in items)

    def __len__(self) -> int:
        return sum(len(items) for groups in self._callers.values() for items in groups.values())

    def add(self, item: _T) -> None:
        caller, group = owner_of(item.job)
        self._callers.setdefault(caller, {}).setdefault(group, []).append(item)

    def remove(self, item: _T) -> None:
        caller, group = owner_of(item.job)
        groups = self._callers[caller]
        groups[group].remove(item)
        if not groups[group]:
            del groups[group]
        if not groups:
            del self._callers[caller]

    def first(self, count: int, eligible: Callable[[_T], bool] = lambda _: True) -> list[_T]:
        """The next `count` eligible items, interleaved by caller."""
        by_caller = (
            _interleaved([list(filter(eligible, items)) for items in groups.values()])
            for groups in self._callers.values()
        )
        return _interleaved(by_caller)[:count]

    def rotate_caller(self, item: _T) -> None:
        """Sends the item's caller to the back, and keeps the order of its work."""
        caller, _ = owner_of(item.job)
        self._callers[caller] = self._callers.pop(caller)

    def rotate(self, item: _T) -> None:
        """Sends the item to the back at every level."""
        self.rotate_caller(item)
        caller, group = owner_of(item.job)
        items = self._callers[caller][group] = self._callers[caller].pop(group)
        items.remove(item)
        items.append(item)


def owner_of(job: Job) -> tuple[str, str]:
    return job.prompt.caller, job.prompt.group or job.request


def _interleaved(lists: Iterable[list[_T]]) -> list[_T]:
    rounds = itertools.zip_longest(*lists)
    return [item for items in rounds for item in items if item is not None]
