"""The ranks as rank 0 sees them: a pass goes in, and some time later its prediction comes out."""

from collections.abc import Callable

import mlx.core as mx

from exo_runner.distributed.timeline import Lap, now_us
from exo_runner.tracing import JobTrace, clock_offsets

from .circuit import Circuit, Message
from .follower import CLOCKS, FORGET, PASS, onward
from .layout import NEGATIVE, Layout
from .model import Geometry, States
from .stage import Pass, Stage, with_text_for

# So often, a rank 0 that waits for the others looks at its orders.
_LOOK_SECONDS = 0.1
_CLOCK_ROUNDS = 4


class Pipeline:
    def __init__(
        self, stage: Stage, layout: Layout, circuit: Circuit, look: Callable[[], None]
    ) -> None:
        """`look` is called during waits, and may raise to end the job."""
        self.layout = layout
        self._stage, self._circuit, self._look = stage, circuit, look
        self._serial = 0
        self._expected = 0  # The passes that other ranks have yet to answer.
        self._predictions: dict[int, mx.array] = {}
        self._trace: JobTrace | None = None
        self._offsets = [0] * layout.ranks
        self._phase, self._since = "sync", 0

    def begin(self, trace: JobTrace | None) -> None:
        self._trace = trace
        if trace and self.layout.ranks > 1:
            rounds = [self._read_clocks() for _ in range(_CLOCK_ROUNDS)]
            self._offsets = clock_offsets(*min(rounds, key=lambda each: each[1] - each[0][0]))
        self._since = now_us()

    def launch(
        self,
        prompt: int,
        geometry: Geometry,
        band: range,
        states: States,
        *,
        patch: bool,
        stores: bool,
    ) -> int:
        """Returns the serial number by which to ask for the prediction."""
        self._serial += 1
        traced = self._trace is not None
        trip = Pass(self._serial, prompt, geometry, band.start, band.stop, patch, stores, traced)
        states, self._phase = with_text_for(trip, states), trip.phase
        if prompt == NEGATIVE and self.layout.branched:
            message = Message(PASS, vars(trip), list(states), backwards=True)
        else:
            arrays = self._stage.run(trip, states)
            self.lap("blocks")
            if self._stage.ends:
                self._predictions[trip.serial] = arrays[0]
                return trip.serial
            message = onward(self._stage, trip, arrays, backwards=False)
        self._circuit.send(message)
        self._expected += 1
        self.lap("send", kind="comms")
        return trip.serial

    def prediction(self, serial: int) -> mx.array:
        while serial not in self._predictions:
            if message := self._circuit.poll(_LOOK_SECONDS):
                self._take(message)
                self.lap("wait for prediction", kind="wait")
            self._look()
        return self._predictions.pop(serial)

    def end(self) -> None:
        """Frees what the ranks have stored, once they are through with the passes under way."""
        self._trace = None
        while self._expected:
            self._take(self._circuit.receive())
        if self.layout.ranks > 1:
            self._go_round(Message(FORGET))
        self._predictions.clear()
        self._stage.forget()

    def lap(self, name: str, phase: str = "", kind: str = "compute") -> None:
        began, self._since = self._since, now_us()
        if self._trace:
            category = f"{phase or self._phase}/{kind}"
            self._trace.add(0, Lap([], name, category, began, self._since - began))

    def _take(self, message: Message) -> None:
        self._expected -= 1
        self._predictions[message.fields["serial"]] = message.arrays[0]
        for rank, values in message.fields["laps"]:
            if self._trace:
                lap = Lap._make(values)
                self._trace.add(rank, lap._replace(start_us=lap.start_us - self._offsets[rank]))

    def _read_clocks(self) -> tuple[list[int], int]:
        returned = self._go_round(Message(CLOCKS, {"readings": [now_us()]}))
        return returned.fields["readings"], now_us()

    def _go_round(self, message: Message) -> Message:
        self._circuit.send(message)
        return self._circuit.receive()
