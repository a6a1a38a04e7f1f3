"""The KV cache operations that rank 0 sends to every rank.

Ranks know a sequence, and each item of the prefix cache, by a number.
"""

from msgspec import Struct

from .messages import Recipient


class _Tagged(Struct, frozen=True, tag=True, array_like=True):
    pass


class Drop(_Tagged, frozen=True):
    sequence: int


class Reserve(_Tagged, frozen=True):
    """Allocate `capacity` tokens at once, which saves copying the cache as it grows."""

    sequence: int
    capacity: int


class SaveState(_Tagged, frozen=True):
    """Remember the state that cannot be trimmed, for the next `Rollback`."""

    sequence: int


class Rollback(_Tagged, frozen=True):
    """Take back the last tokens: after a `SaveState`, either none or all that came since."""

    sequence: int
    tokens: int


class Lend(_Tagged, frozen=True):
    """Make a span an alias of tokens [start, end) of a sequence's cache, with no copy."""

    item: int
    sequence: int
    start: int
    end: int


class Keep(_Tagged, frozen=True):
    """Copy an aliased span out of its sequence."""

    item: int


class SaveSnapshot(_Tagged, frozen=True):
    """Copy the state that is not kept token by token: windows and recurrences."""

    item: int
    sequence: int


class Restore(_Tagged, frozen=True):
    """Begin a sequence with the first `length` tokens of consecutive spans."""

    sequence: int
    spans: list[int]
    snapshot: int | None
    length: int
    capacity: int


class Forget(_Tagged, frozen=True):
    item: int


class BeginImport(_Tagged, frozen=True):
    """Accept KV chunks for tokens [start, end), allocating `capacity`. The reply is `Slots`."""

    sequence: int
    transfer: str
    start: int
    end: int
    capacity: int


class PollImport(_Tagged, frozen=True):
    """Write what has come into the caches. The replies are an `Arrived` for each sequence."""

    sequences: list[int]


class EndImport(_Tagged, frozen=True):
    """Make the first `length` tokens that have come the sequence's cache, and accept no more."""

    sequence: int
    length: int


class Export(_Tagged, frozen=True):
    """Send tokens [start, end) to another instance.

    The `last` export also carries window and recurrent state, and is answered by `Exported`.
    """

    sequence: int
    transfer: str
    generation: str
    recipients: list[Recipient]
    start: int
    end: int
    last: bool


class Slots(_Tagged, frozen=True):
    """Where a rank's caches are in the whole model's list. None if they cannot be transferred."""

    sequence: int
    slots: list[int] | None


class Arrived(_Tagged, frozen=True):
    sequence: int
    length: int


class Exported(_Tagged, frozen=True):
    sequence: int


CacheOperation = (
    Drop | Reserve | SaveState | Rollback | Lend | Keep | SaveSnapshot | Restore | Forget
)
TransferOperation = BeginImport | PollImport | EndImport | Export
Operation = CacheOperation | TransferOperation
Reply = Slots | Arrived | Exported
