"""The KV cache operations that rank 0 sends to every rank.

Ranks know a sequence, and each item of the prefix cache, by a number.
"""

from typing import Any

from msgspec import Struct

from .messages import Migration, Recipient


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


class Begin(_Tagged, frozen=True):
    """Says what a new sequence is: its prompt, as the prefix cache's keys, and its salt."""

    sequence: int
    salt: str
    keys: list[int]


class Describe(_Tagged, frozen=True):
    """Says what an item is. A span follows its `parent`. A snapshot has no keys, and ends it."""

    item: int
    parent: int | None
    salt: str
    start: int
    keys: list[int]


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


class ExportItem(_Tagged, frozen=True):
    """Send an item to the generation that is to take over. The reply is `Backlog`."""

    description: Describe
    migration: Migration
    # Whether no running sequence needs it.
    optional: bool
    # Each rank fills in what it has sent to the next for the span's last tokens.
    outputs: list[bytes] = []


class PollExport(_Tagged, frozen=True):
    """The reply is `Backlog`."""


class EndExport(_Tagged, frozen=True):
    migration: Migration


class FindBlocks(_Tagged, frozen=True):
    """Look for blocks on disk, each named by a digest of its prefix. The reply is `Found`."""

    sequence: int
    names: list[bytes]


class StoreBlock(_Tagged, frozen=True):
    """Write tokens [start, end) to disk, and with `state` the windows and recurrences too."""

    sequence: int
    name: bytes
    previous: bytes
    start: int
    end: int
    state: bool


# The parts [first, end) of a block that one rank holds: slots, or one rank's heads of all layers.
Share = tuple[int, int]


class BlockChunk(Struct, frozen=True, array_like=True):
    part: int
    header: dict[str, Any]
    body: bytes


class Source(Struct, frozen=True, array_like=True):
    """A file for a rank to read, which an earlier split may have written."""

    rank: int
    name: bytes
    share: Share


class LoadBlocks(_Tagged, frozen=True):
    """Import the blocks that were read before, and read the next, up to `end` in all.

    `passed` has the parts that one rank has read and another needs. The reply is `Loaded`.
    """

    sequence: int
    passed: list[BlockChunk]
    sources: list[Source]
    end: int
    capacity: int


class Found(_Tagged, frozen=True):
    sequence: int
    own: Share
    # For each block, the shares that this rank's node has.
    stored: list[list[Share]]


class Loaded(_Tagged, frozen=True):
    sequence: int
    length: int
    for_others: list[BlockChunk]


class Slots(_Tagged, frozen=True):
    """Where a rank's caches are in the whole model's list. None if they cannot be transferred."""

    sequence: int
    slots: list[int] | None


class Arrived(_Tagged, frozen=True):
    sequence: int
    length: int


class Exported(_Tagged, frozen=True):
    sequence: int


class Backlog(_Tagged, frozen=True):
    """How many KV chunks a rank has yet to hand to its node."""

    chunks: int


CacheOperation = (
    Drop | Reserve | SaveState | Rollback | Lend | Keep | SaveSnapshot | Restore | Forget
)
DiskOperation = FindBlocks | StoreBlock | LoadBlocks
TransferOperation = (
    BeginImport
    | PollImport
    | EndImport
    | Export
    | ExportItem
    | PollExport
    | EndExport
    | DiskOperation
)
# What an engine carries out.
EngineOperation = CacheOperation | TransferOperation


class Only(_Tagged, frozen=True):
    """An operation for some of the ranks, since after a recovery they hold different things."""

    ranks: list[int]
    operation: EngineOperation | Describe


Operation = EngineOperation | Begin | Describe | Only
Reply = Slots | Arrived | Exported | Backlog | Found | Loaded


class Holding(Struct, frozen=True, array_like=True):
    """An item that a rank holds, or the cache of a sequence, whose number is then the `item`."""

    description: Describe
    # From this position on, the rank also has the hidden states that it sent to the next.
    outputs_from: int


class Inventory(Struct, frozen=True):
    """What a rank has from earlier generations."""

    items: list[Holding] = []
    sequences: list[Holding] = []
