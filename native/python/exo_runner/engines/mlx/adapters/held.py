"""The adapters that a rank holds, of which one at a time is applied to its layers."""

from dataclasses import dataclass

import mlx.core as mx
from mlx.nn.layers.linear import Linear
from mlx_lm.models.switch_layers import SwitchLinear

import exo_kernels
from exo_runner.engines.mlx import device, tensors
from exo_runner.engines.mlx.model import Model, Module
from exo_runner.protocol.ranks import Adapter, LowRank

from .projections import Projection


@dataclass(frozen=True)
class _Adapted:
    """It has the projection's attributes, which models consult, and is no Module itself."""

    place: Projection
    base: Module
    down: Module
    up: Module
    scale: float

    def __getattr__(self, name: str) -> object:
        return getattr(self.base, name)

    def __call__(self, x: mx.array, *args: object, **kwargs: object) -> mx.array:
        """Experts are also told which of them are chosen."""
        y: mx.array = self.base(x, *args, **kwargs)
        change: mx.array = self.up(self.down(x, *args, **kwargs), *args, **kwargs)
        return y + (self.scale * change).astype(y.dtype)


class HeldAdapters:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._held: dict[str, list[_Adapted]] = {}
        self._applied = ""

    def hold(self, adapters: list[Adapter]) -> bool:
        """Says whether any has been dropped."""
        self.apply("")
        dropped = self._held.keys() - {adapter.digest for adapter in adapters}
        for digest in dropped:
            del self._held[digest]
        own = range(self._model.first_layer, self._model.first_layer + len(self._model.layers))
        for adapter in adapters:
            if adapter.digest not in self._held:
                parts = [part for part in adapter.projections if part.layer in own]
                self._held[adapter.digest] = list(map(self._adapted, parts))
        return bool(dropped)

    def apply(self, digest: str) -> None:
        """With none, the model is its own again."""
        if digest == self._applied:
            return
        for each in self._held[self._applied] if self._applied else []:
            each.place.owner[each.place.name] = each.base
        for each in self._held[digest] if digest else []:
            each.place.owner[each.place.name] = each
        self._applied = digest

    def _adapted(self, part: LowRank) -> _Adapted:
        place = self._model.projections[part.layer, part.path]
        base = place.owner[place.name]
        down, up = tensors.array_of(part.down), tensors.array_of(part.up)
        if (kept := getattr(base, "kept", None)) and kept.of_inputs:
            down = kept.portion.take(down, -1)
        elif kept:
            up = kept.portion.take(up, -2, kept.sections)
        return _Adapted(place, base, _linear(down), _linear(up), part.scale)


def _linear(weight: mx.array) -> Module:
    has_experts = weight.ndim == 3
    layer: Module = SwitchLinear(1, 1, 1, bias=False) if has_experts else Linear(1, 1, bias=False)
    layer.weight = weight
    device.adapt(layer)
    exo_kernels.load(layer)
    return layer
