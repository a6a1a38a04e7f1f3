"""One rank's blocks, and the keys and values that they keep for patch steps (PipeFusion)."""

from collections.abc import Callable

import mlx.core as mx

from exo_runner.protocol.ranks import DenoisePass

from .layer_progress import report_progress
from .model import Geometry, Model, Module, States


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
            report_progress(self._blocks, tick)

    def run(self, denoise_pass: DenoisePass, states: States) -> list[mx.array]:
        """Returns the states for the next stage, or if there is none, the prediction."""
        band = range(denoise_pass.start, denoise_pass.stop)
        rotation = self._model.rotation(
            Geometry(*denoise_pass.geometry), states.text.shape[1], band
        )
        for index, block in enumerate(self._blocks):
            self._running = denoise_pass, index
            states = self._model.apply(block, states, rotation)
            mx.eval(states, self._stored.get((denoise_pass.prompt, index), []))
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
        denoise_pass, index = self._running
        if denoise_pass.patch:
            stored = self._stored[denoise_pass.prompt, index]
            keys, values = (
                _splice(denoise_pass, keys, stored[0]),
                _splice(denoise_pass, values, stored[1]),
            )
        if denoise_pass.stores:
            # They will be a step stale, which matters more than rounding to bfloat16.
            self._stored[denoise_pass.prompt, index] = [
                a.astype(mx.bfloat16) for a in (keys, values)
            ]
        return mx.fast.scaled_dot_product_attention(queries, keys, values, scale=scale, mask=mask)


def with_text_for(denoise_pass: DenoisePass, states: States) -> States:
    """The text travels with the first band. mflux's blocks need some, so others take one token."""
    return states._replace(text=states.text[:, :1]) if denoise_pass.start > 0 else states


def _splice(denoise_pass: DenoisePass, fresh: mx.array, stored: mx.array) -> mx.array:
    text = Geometry(*denoise_pass.geometry).text
    parts = (
        [fresh]
        if denoise_pass.start == 0
        else [stored[:, :, : text + denoise_pass.start], fresh[:, :, 1:]]
    )
    return mx.concatenate([*parts, stored[:, :, text + denoise_pass.stop :]], axis=2).astype(
        fresh.dtype
    )
