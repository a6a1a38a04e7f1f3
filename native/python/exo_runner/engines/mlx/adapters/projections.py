"""The projections of a model that an adapter may change."""

from dataclasses import dataclass

from mlx.nn.layers.linear import Linear
from mlx.nn.layers.quantized import QuantizedLinear
from mlx_lm.models.switch_layers import QuantizedSwitchLinear, SwitchLinear

from exo_runner.engines.mlx.model import Module

_KINDS = (Linear, QuantizedLinear, SwitchLinear, QuantizedSwitchLinear)


@dataclass(frozen=True)
class Projection:
    owner: Module
    name: str
    # Of the whole matrix: the experts if there are any, the outputs and the inputs.
    shape: tuple[int, ...]


# By layer and path.
Projections = dict[tuple[int, str], Projection]


def find(layers: list[Module]) -> Projections:
    """Call it before the weights are packed or sharded."""
    found = {}
    for number, layer in enumerate(layers):
        modules = dict(layer.named_modules())
        for path, module in modules.items():
            owner, _, name = path.rpartition(".")
            if isinstance(module, _KINDS) and owner in modules:
                found[number, path] = Projection(modules[owner], name, _shape_of(module))
    return found


def _shape_of(module: Module) -> tuple[int, ...]:
    *outputs, inputs = module.weight.shape
    return *outputs, module.scales.shape[-1] * module.group_size if "scales" in module else inputs
