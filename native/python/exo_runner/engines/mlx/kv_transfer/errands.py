"""What rank 0 has all ranks do about caches that come or go. Each takes the place of a step."""

from dataclasses import dataclass
from typing import Any, get_args


@dataclass(frozen=True)
class Expect:
    """Accept parcels for tokens [start, end), in room for `capacity`.

    Each rank answers with its slots, or None.
    """

    sequence: int
    transfer: str
    start: int
    end: int
    capacity: int


@dataclass(frozen=True)
class Count:
    """Each rank answers how far all its slots have come, for each of the sequences."""

    sequences: list[int]


@dataclass(frozen=True)
class Adopt:
    """Make the first `length` tokens that have come the sequence's cache, and accept no more."""

    sequence: int
    length: int


@dataclass(frozen=True)
class Export:
    """Send tokens [start, end). With the `last` goes the state that is not kept token by token."""

    sequence: int
    transfer: str
    generation: str
    # The node of each rank that waits, with its slots.
    recipients: list[tuple[str, list[int]]]
    start: int
    end: int
    last: bool


Errand = Expect | Count | Adopt | Export
_KINDS = {kind.__name__: kind for kind in get_args(Errand)}


def to_json(errand: Errand) -> object:
    return type(errand).__name__, vars(errand)


def from_json(message: list[Any]) -> Errand:
    errand: Errand = _KINDS[message[0]](**message[1])
    return errand


def transfer_of(request: str, attempt: int) -> str:
    return f"{request}/{attempt}"
