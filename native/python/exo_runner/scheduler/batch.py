"""A step, together with what only rank 0 knows about it."""

from dataclasses import dataclass, field

from exo_runner.protocol.ranks import Step
from exo_runner.protocol.sampling import SamplingParams

from .sequence import Sequence

_UNUSED, _SCORED = SamplingParams(), SamplingParams(wants_scores=True)


@dataclass(eq=False)
class Batch:
    """One chunk of one prompt, or a decode step of several sequences, or only cache operations."""

    sequences: list[Sequence] = field(default_factory=list)
    step: Step = field(default_factory=Step)
    # Whether it is queued before the tokens of the oldest batch in flight are read.
    runs_ahead: bool = False
    # Of a decode step: the rows that it would have had with no limit.
    wanted_rows: int = 0
    # The draft tokens of each sequence, or nothing at all.
    drafts: list[list[int]] = field(default_factory=list)
    # Of a chunk: how much of the prompt is computed after it, and the time that it was sized for.
    chunk_end: int = 0
    chunk_seconds: float = 0.0
    # Whether the chunk is sampled at every position, only for the prompt's log probabilities.
    scores: bool = False

    def add_drafts(self, drafts: list[list[int]]) -> None:
        """Rows with fewer than the others are padded."""
        self.drafts, width = drafts, max(map(len, drafts))
        self.step.samples += width
        for row, own in zip(self.step.tokens, drafts, strict=True):
            row += own + [0] * (width - len(own))

    def drafts_of(self, row: int) -> list[int]:
        return self.drafts[row] if self.drafts else []

    def sampling(self) -> list[SamplingParams]:
        """The executor asks when all earlier tokens are known, since grammars depend on them."""
        if self.scores:
            return [_SCORED] * self.step.samples
        params = []
        for row, sequence in enumerate(self.sequences):
            own = [] if sequence.finished else sequence.request.sampling(self.drafts_of(row))
            params += own + [_UNUSED] * (self.step.samples - len(own))
        return params
