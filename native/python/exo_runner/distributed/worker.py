"""One rank's part in each step. Ranks other than 0 run nothing else."""

from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from exo_runner.protocol.engine import LanguageEngine
from exo_runner.protocol.errors import PeerLostError
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.kv import FindBlocks, LoadBlocks, Reply
from exo_runner.protocol.messages import Phase
from exo_runner.protocol.ranks import RankOutput, Step
from exo_runner.protocol.trace import now_us

from .channel import Channel
from .journal import Journal
from .timeline import Timeline


class Worker:
    def __init__(
        self,
        engine: LanguageEngine,
        journal: Journal,
        channel: Channel | None,
        progress: Progress,
        *,
        tensor: bool,
    ) -> None:
        self.engine = engine
        self.channel = channel
        self.timeline = Timeline()
        self._journal = journal
        self._rank = channel.rank if channel else 0
        self._progress = progress
        self._tensor = tensor
        self._is_last = channel is None or channel.rank == channel.size - 1
        self._next_number = 0

    def follow(self) -> NoReturn:
        while True:
            self.run(*self.receive())

    def receive(self) -> tuple[Step, int]:
        """The next step, or on rank 0 the next to return, and when it arrived."""
        assert self.channel
        began = now_us()
        step, arrived_us = self.channel.receive()
        if not isinstance(step, Step) or step.number != self._next_number:
            raise PeerLostError("the previous rank is out of step")
        self._next_number += 1
        if self._progress.phase != Phase.IDLE:
            self.timeline.add(step.traced, "wait for input", category(step, "wait"), began)
        return step, arrived_us

    def run(
        self, step: Step, arrived_us: int, resolve: Callable[[Step], Step] = lambda step: step
    ) -> tuple[Step, int]:
        """Returns the step as it was passed on, and how long the layers took.

        `resolve` puts real tokens in the place of pending ones.
        """
        self._progress.phase = step.phase
        # Tensor ranks compute together, so forward the step before computing. In a traced
        # step the last rank computes first, so that its timings reach rank 0.
        if self._tensor and not (step.traced and self._is_last):
            if not any(isinstance(each, FindBlocks | LoadBlocks) for each in step.operations):
                passed_on = self._pass_on(step, arrived_us, 0, [])
                self._apply(step)
            else:  # Rank 0 waits for the replies.
                passed_on = self._pass_on(step, arrived_us, 0, self._apply(step))
            return passed_on, self._compute(step)[1]
        replies = self._apply(step)
        step, forward_us = self._compute(step)
        if self.channel:
            step = resolve(step)
            if not self._tensor and self._rank not in step.ahead:
                self._journal.record(step)
        return self._pass_on(step, arrived_us, forward_us, replies), forward_us

    def _apply(self, step: Step) -> list[Reply]:
        replies = self.engine.apply(self._journal.apply(step.operations, self._rank))
        if step.adapters is not None:
            self.engine.hold_adapters(step.adapters)
        if step.phase == Phase.IDLE:
            self.engine.release_memory()
        return replies

    def _compute(self, step: Step) -> tuple[Step, int]:
        if not step.sequences:
            return step, 0
        if self._rank in step.ahead:
            needed = step.samples if self._is_last else self._rank + 1 not in step.ahead
            self._progress.advance()
            return replace(step, hidden=self._journal.replay(step) if needed else None), 0
        began = now_us()
        hidden = self.engine.forward(step)
        self.timeline.add(step.traced, "layers", category(step, "compute"), began)
        if step.traced and (inside := round(self.engine.kernel_seconds * 1e6)):
            self.timeline.add(step.traced, "kernels", category(step, "kernels"), now_us() - inside)
        return replace(step, hidden=hidden), now_us() - began

    def _pass_on(self, step: Step, arrived_us: int, forward_us: int, replies: list[Reply]) -> Step:
        channel = self.channel
        intervals = self.timeline.take() if channel and channel.rank else []
        output = RankOutput(arrived_us, now_us(), forward_us, replies, intervals)
        step = replace(step, outputs=[*step.outputs, output])
        if channel:
            if self._is_last:  # Rank 0 knows these.
                step = replace(step, operations=[], tokens=[], overlay=None, adapters=None)
            with self.timeline.timing(step.traced, "send", category(step, "comms")):
                channel.send(step)
        return step


def category(step: Step, kind: str) -> str:
    return f"{'decode' if step.samples else 'prefill'}/{kind}"
