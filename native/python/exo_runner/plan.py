"""What rank 0 has decided for one step. No other rank decides anything.

Ranks know a sequence, and each item of the prefix cache, by a number.
"""

from dataclasses import dataclass, field
from typing import Any, get_args

from .engines.mlx.kv_transfer import errands
from .engines.mlx.vision.overlay import Overlay
from .protocol.messages import Phase


@dataclass(frozen=True)
class Drop:
    sequence: int


@dataclass(frozen=True)
class Reserve:
    """Make room for so many tokens at once, which saves copying the cache as it grows."""

    sequence: int
    capacity: int


@dataclass(frozen=True)
class Mark:
    """Remember the state that cannot be trimmed, for the next `Rewind`."""

    sequence: int


@dataclass(frozen=True)
class Rewind:
    """Unread the last tokens: after a `Mark`, either none or all that were read since."""

    sequence: int
    tokens: int


@dataclass(frozen=True)
class Lend:
    """A span is tokens [start, end) of a sequence's cache from now on, and takes no memory."""

    item: int
    sequence: int
    start: int
    end: int


@dataclass(frozen=True)
class Keep:
    """Copy a span out of the sequence that it is lent to."""

    item: int


@dataclass(frozen=True)
class SaveSnapshot:
    """Copy the state that is not kept token by token: windows and recurrences."""

    item: int
    sequence: int


@dataclass(frozen=True)
class Restore:
    """Begin a sequence with the first `length` tokens of consecutive spans."""

    sequence: int
    spans: list[int]
    snapshot: int | None
    length: int
    capacity: int


@dataclass(frozen=True)
class Forget:
    item: int


Change = Drop | Reserve | Mark | Rewind | Lend | Keep | SaveSnapshot | Restore | Forget
_CHANGES = {kind.__name__: kind for kind in get_args(Change)}


@dataclass(frozen=True)
class Plan:
    # What every rank reports from this step on.
    phase: Phase
    # What happens to the caches before the step, in order.
    changes: list[Change] = field(default_factory=list)
    # The sequences to advance, if any, and a row of tokens for each. Rows are equally long.
    sequences: list[int] = field(default_factory=list)
    tokens: list[list[int]] = field(default_factory=list, repr=False)
    # At how many final positions rank 0 wants logits. With none, nothing returns to it, and it
    # may begin the next step.
    samples: int = 0
    # The sequences for which to time this step.
    traced: list[int] = field(default_factory=list)
    # Instead of a step, the ranks hand their timelines to rank 0.
    collect: bool = False
    # Something for the ranks to do instead of a step.
    errand: errands.Errand | None = None
    # The features of an image among the tokens.
    overlay: Overlay | None = None
    # What earlier images add to each row's positions, if anything.
    shifts: list[int] = field(default_factory=list)

    def to_json(self) -> object:
        fields = dict(vars(self))
        if errand := fields.pop("errand"):
            fields["errand"] = errands.to_json(errand)
        if overlay := fields.pop("overlay"):
            fields["overlay"] = vars(overlay)
        return fields | {"changes": [(type(c).__name__, vars(c)) for c in self.changes]}

    @classmethod
    def from_json(cls, message: dict[str, Any]) -> "Plan":
        changes = [_CHANGES[kind](**fields) for kind, fields in message.pop("changes")]
        if "errand" in message:
            message["errand"] = errands.from_json(message["errand"])
        if "overlay" in message:
            message["overlay"] = Overlay(**message["overlay"])
        return cls(changes=changes, **message)
