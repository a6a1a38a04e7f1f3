"""What rank 0 has decided for one step. No other rank decides anything."""

from dataclasses import dataclass, field

from .protocol import Phase


@dataclass(frozen=True)
class Plan:
    # What every rank reports from this step on.
    phase: Phase
    # Sequences whose caches are freed before the step.
    drop: list[int] = field(default_factory=list)
    # The sequences to advance, if any, and a row of tokens for each. Rows are equally long.
    sequences: list[int] = field(default_factory=list)
    tokens: list[list[int]] = field(default_factory=list, repr=False)
    # Whether rank 0 wants logits. If not, nothing returns to it, and it may begin the next step.
    sample: bool = False
