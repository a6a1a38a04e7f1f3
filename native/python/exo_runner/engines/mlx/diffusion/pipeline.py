"""Denoising passes through the ranks: rank 0 submits one, and later gets its prediction.

Arrays keep their dtype in transit, so a split computes exactly what one node does.
"""

import contextlib
import queue
from collections.abc import Callable, Iterable
from typing import NoReturn

import mlx.core as mx
from msgspec.structs import replace

from exo_runner.distributed.channel import Channel
from exo_runner.distributed.timeline import Clocks, Timeline
from exo_runner.engines.mlx import tensors
from exo_runner.protocol.errors import PeerLostError
from exo_runner.protocol.ranks import DenoisePass, Frame, RankOutput, Step
from exo_runner.protocol.trace import Interval, JobTrace, now_us

from .layout import NEGATIVE, Layout
from .model import Geometry, States
from .stage import Stage, with_text_for

# How often rank 0 checks for cancellation while it waits for other ranks.
_CHECKPOINT_SECONDS = 0.1
_CLOCK_ROUNDS = 4


def follow(stage: Stage, channel: Channel) -> NoReturn:
    """The loop of every rank but 0. It knows no jobs, so cancelling needs no message."""
    timeline = Timeline()
    while True:
        frame, arrived_us = channel.receive()
        if isinstance(frame, DenoisePass):
            traced = [0] if frame.traced else []
            with timeline.timing(traced, "blocks", f"{frame.phase}/compute"):
                arrays = stage.run(frame, States(*map(tensors.array_of, frame.tensors)))
            # The previous pass's send time travels with this pass.
            frame.intervals[channel.rank] = timeline.take()
            with timeline.timing(traced, "send", f"{frame.phase}/comms"):
                _send(channel, frame, arrays, to_rank_0=stage.ends)
        elif isinstance(frame, Step):  # An empty step circles the ring between jobs.
            stage.forget()
            timeline.take()
            frame.outputs.append(RankOutput(arrived_us, now_us(), 0, [], []))
            channel.send(frame)


def _send(
    channel: Channel, denoise_pass: DenoisePass, arrays: Iterable[mx.array], *, to_rank_0: bool
) -> None:
    onward = replace(denoise_pass, tensors=[tensors.export(array) for array in arrays])
    channel.send(onward, backwards=denoise_pass.backwards, to_rank_0=to_rank_0)


class Pipeline:
    def __init__(
        self, stage: Stage, layout: Layout, channel: Channel | None, checkpoint: Callable[[], None]
    ) -> None:
        """`checkpoint` is called during waits, and may raise to end the job."""
        self.layout = layout
        self._stage, self._channel, self._checkpoint = stage, channel, checkpoint
        self._number = 0
        self._expected = 0  # The passes that other ranks have yet to answer.
        self._predictions: dict[int, mx.array] = {}
        self._trace: JobTrace | None = None
        self._clocks = Clocks()
        self._phase, self._since = "sync", 0

    def begin(self, trace: JobTrace | None) -> None:
        self._trace, self._clocks = trace, Clocks()
        for _ in range(_CLOCK_ROUNDS if trace else 0):
            self._go_round()
        self._since = now_us()

    def submit(
        self,
        prompt: int,
        geometry: Geometry,
        band: range,
        states: States,
        *,
        patch: bool,
        stores: bool,
    ) -> int:
        """Returns the number by which to ask for the prediction."""
        self._number += 1
        traced, backwards = self._trace is not None, prompt == NEGATIVE and self.layout.branched
        denoise_pass = DenoisePass(
            self._number, prompt, geometry, band.start, band.stop, patch, stores, traced, backwards
        )
        states, self._phase = with_text_for(denoise_pass, states), denoise_pass.phase
        arrays = list(states)
        if not backwards:
            arrays = self._stage.run(denoise_pass, states)
            self.end_span("blocks")
            if self._stage.ends:
                self._predictions[denoise_pass.number] = arrays[0]
                return denoise_pass.number
        assert self._channel
        _send(self._channel, denoise_pass, arrays, to_rank_0=False)
        self._expected += 1
        self.end_span("send", kind="comms")
        return denoise_pass.number

    def prediction(self, number: int) -> mx.array:
        while number not in self._predictions:
            assert self._channel
            with contextlib.suppress(queue.Empty):
                self._take(self._channel.receive(_CHECKPOINT_SECONDS)[0])
                self.end_span("wait for prediction", kind="wait")
            self._checkpoint()
        return self._predictions.pop(number)

    def end(self) -> None:
        """Waits for the passes in flight, and frees the ranks' stored keys and values."""
        self._trace = None
        while self._channel and self._expected:
            self._take(self._channel.receive()[0])
        self._go_round()
        self._predictions.clear()
        self._stage.forget()

    def end_span(self, name: str, phase: str = "", kind: str = "compute") -> None:
        began, self._since = self._since, now_us()
        if self._trace:
            category = f"{phase or self._phase}/{kind}"
            self._trace.add(0, Interval([], name, category, began, self._since - began))

    def _take(self, frame: Frame) -> None:
        if not isinstance(frame, DenoisePass):
            raise PeerLostError("the previous rank is out of step")
        self._expected -= 1
        self._predictions[frame.number] = tensors.array_of(frame.tensors[0])
        if self._trace:
            for rank, intervals in frame.intervals.items():
                for interval in self._clocks.by_rank_0(rank, intervals):
                    self._trace.add(rank, interval)

    def _go_round(self) -> None:
        if self._channel:
            self._channel.send(Step(outputs=[RankOutput(now_us(), now_us(), 0, [], [])]))
            frame, returned_us = self._channel.receive()
            if not isinstance(frame, Step):
                raise PeerLostError("the previous rank is out of step")
            self._clocks.observe(frame.outputs, returned_us)
