"""One rank's blocks, and the keys and values that they keep for patch steps (PipeFusion)."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, NoReturn

import mlx.core as mx

from exo_runner.heartbeat import Heartbeat
from exo_runner.timeline import Timeline, now_us

from . import loading
from .circuit import Circuit, Message
from .model import Geometry, Model, Module, States

# The kinds of message. All but a prediction come from rank 0.
PASS, PREDICTION, CLOCKS, FORGET = "pass", "prediction", "clocks", "forget"


@dataclass
class Pass:
    """One trip through the blocks, of one prompt and of the whole image or a band of it."""

    serial: int
    prompt: int
    geometry: Geometry
    start: int
    stop: int
    # It attends to what is stored of the other bands. A pass that `stores` comes before any such.
    patch: bool
    stores: bool
    traced: bool
    # Each rank's number and a lap of its timeline, from all the ranks so far.
    laps: list[Any] = field(default_factory=list)

    @property
    def phase(self) -> str:
        return "async" if self.patch else "sync"


class Stage:
    def __init__(self, model: Model, blocks: list[Module], *, ends: bool) -> None:
        self.ends = ends
        self._model = model
        self._blocks = blocks
        self._tick: Callable[[], None] = lambda: None
        # The keys and values of the whole sequence, by prompt and block.
        self._stored: dict[tuple[int, int], list[mx.array]] = {}
        self._running: tuple[Pass, int] | None = None
        vars(model.attention)["scaled_dot_product_attention"] = self._attend

    def show_progress(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        if mx.default_device() == mx.cpu:
            loading.pace(self._blocks, tick)

    def run(self, trip: Pass, states: States) -> list[mx.array]:
        """Returns the states for the next stage, or if there is none, the prediction."""
        band = range(trip.start, trip.stop)
        rotation = self._model.rotation(trip.geometry, states.text.shape[1], band)
        for index, block in enumerate(self._blocks):
            self._running = trip, index
            states = self._model.apply(block, states, rotation)
            mx.eval(states, self._stored.get((trip.prompt, index), []))
            self._tick()
        result = [self._model.predict(states)] if self.ends else list(states)
        mx.eval(result)
        return result

    def forget(self) -> None:
        self._stored.clear()
        mx.clear_cache()

    def _attend(
        self, queries: mx.array, keys: mx.array, values: mx.array, *, scale: float, mask: None
    ) -> mx.array:
        assert self._running is not None
        trip, index = self._running
        if trip.patch:
            stored = self._stored[trip.prompt, index]
            keys, values = _splice(trip, keys, stored[0]), _splice(trip, values, stored[1])
        if trip.stores:
            # They will be a step out of date, which matters more than their rounding.
            self._stored[trip.prompt, index] = [a.astype(mx.bfloat16) for a in (keys, values)]
        return mx.fast.scaled_dot_product_attention(queries, keys, values, scale=scale, mask=mask)


def with_text_for(trip: Pass, states: States) -> States:
    """The text travels with the first band. mflux's blocks need some, so others take one token."""
    return states._replace(text=states.text[:, :1]) if trip.start > 0 else states


def _splice(trip: Pass, fresh: mx.array, stored: mx.array) -> mx.array:
    text = trip.geometry.text
    parts = [fresh] if trip.start == 0 else [stored[:, :, : text + trip.start], fresh[:, :, 1:]]
    return mx.concatenate([*parts, stored[:, :, text + trip.stop :]], axis=2).astype(fresh.dtype)


def onward(stage: Stage, trip: Pass, arrays: list[mx.array], *, backwards: bool) -> Message:
    kind = PREDICTION if stage.ends else PASS
    return Message(kind, asdict(trip), arrays, backwards=backwards, homeward=stage.ends)


def follow(stage: Stage, circuit: Circuit, rank: int, heartbeat: Heartbeat) -> NoReturn:
    """Does what each message says. It knows of no job, so a cancellation needs no word."""
    stage.show_progress(heartbeat.advance)
    timeline = Timeline()
    while True:
        message = circuit.receive()
        if message.kind == PASS:
            trip = Pass(**message.fields)
            trip.geometry = Geometry(*trip.geometry)  # JSON has made it a list.
            timeline.begin([0] if trip.traced else [], trip.phase)
            arrays = stage.run(trip, States(*message.arrays))
            timeline.lap("blocks", "compute")
            # The last pass's time on the wire travels with this one.
            trip.laps += [[rank, lap] for lap in timeline.take()]
            circuit.send(onward(stage, trip, arrays, backwards=message.backwards))
            timeline.lap("send", "comms")
        elif message.kind == CLOCKS:
            message.fields["readings"].append(now_us())
            circuit.send(message)
        else:
            stage.forget()
            timeline.take()
            circuit.send(message)
