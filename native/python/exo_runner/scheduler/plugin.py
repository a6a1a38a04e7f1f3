"""The points at which speculation, remote prefill, vision and tracing join the scheduler."""

from exo_runner.protocol.engine import Result
from exo_runner.protocol.messages import Command, Output

from .batch import Batch
from .sequence import Sequence


class Plugin:
    """Each method does nothing until a plugin overrides it."""

    def on_command(self, command: Command) -> None:
        """The node has sent something other than a job or a cancellation."""

    def on_admit(self, sequence: Sequence) -> None:
        """It may have a cache from now on."""

    def on_allocate(self, sequence: Sequence) -> None:
        """It has a cache now, with whatever the prefix cache had of it."""

    def on_free(self, sequence: Sequence) -> None:
        """It is about to lose its cache: it has ended, or is preempted."""

    def before_chunk(self, sequence: Sequence, seconds: float) -> bool:
        """May use `seconds` for other work first. Returns whether the chunk can run now."""
        return True

    def limit_chunk(self, sequence: Sequence, end: int) -> int:
        """Where its next chunk has to end at the latest."""
        return end

    def align(self, sequence: Sequence, length: int) -> int:
        """The smallest length, from this one up, at which a chunk may end."""
        return length

    def needs_last_tokens(self, sequences: list[Sequence]) -> bool:
        """Whether their next step should wait until the tokens in flight are read."""
        return False

    def before_step(self, batch: Batch) -> None:
        """May add to a batch, which may be empty. No sequence has advanced for it yet."""

    def after_step(self, batch: Batch) -> None:
        """The batch is final. Cache operations from now on go with the next."""

    def on_result(self, batch: Batch, result: Result, outputs: list[Output]) -> None:
        """May change the outputs. The sequences that they end are not yet freed."""
