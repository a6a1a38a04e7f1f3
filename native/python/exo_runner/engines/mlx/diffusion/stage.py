"""One rank's blocks, and the keys and values that they keep for patch steps (PipeFusion)."""

from collections.abc import Callable

import mlx.core as mx

from exo_runner.protocol.ranks import DenoisePass

from .model import Geometry, Model, Module, States
from .pacing import pace


class Stage:
    def __init__(self, model: Model, blocks: list[Module], *, ends: bool) -> None:
        self.ends = ends
        self._model = model
        self._blocks = blocks
        self._tick: Callable[[], None] = lambda: None
        # The keys and values of the whole sequence, by prompt and block.
        self._stored: dict[tuple[int, int], list[mx.array]] = {}
        self._running: tuple[DenoisePass, int] | None = None
        vars(model.attention)["scaled_dot_product_attention"] = self._attend

    def show_progress(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        if mx.default_device() == mx.cpu:
            pace(self._blocks, tick)

    def run(self, trip: DenoisePass, states: States) -> list[mx.array]:
        """Returns the states for the next stage, or if there is none, the prediction."""
        band = range(trip.start, trip.stop)
        rotation = self._model.rotation(Geometry(*trip.geometry), states.text.shape[1], band)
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


def with_text_for(trip: DenoisePass, states: States) -> States:
    """The text travels with the first band. mflux's blocks need some, so others take one token."""
    return states._replace(text=states.text[:, :1]) if trip.start > 0 else states


def _splice(trip: DenoisePass, fresh: mx.array, stored: mx.array) -> mx.array:
    text = Geometry(*trip.geometry).text
    parts = [fresh] if trip.start == 0 else [stored[:, :, : text + trip.start], fresh[:, :, 1:]]
    return mx.concatenate([*parts, stored[:, :, text + trip.stop :]], axis=2).astype(fresh.dtype)
