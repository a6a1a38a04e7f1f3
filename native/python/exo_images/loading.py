"""Reads one rank's weights, and has its networks show progress as they run."""

from collections.abc import Callable

import mlx.core as mx
from mlx.utils import tree_flatten

from exo_runner.heartbeat import Heartbeat
from exo_runner.protocol import Shard

from .model import Model, Module


def load(model: Model, shard: Shard, heartbeat: Heartbeat, *, leads: bool) -> list[Module]:
    """Returns the shard's blocks. MLX reads lazily, so other ranks' weights stay on the disk."""
    blocks = model.take_blocks()[shard.start_layer : shard.end_layer]
    if len(blocks) < shard.end_layer - shard.start_layer:
        raise ValueError(f"the model has fewer than {shard.end_layer} transformer blocks")
    for network in [model.transformer, *(model.outer() if leads else [])]:
        _read(network, heartbeat)
    for block in blocks:
        _read(block, heartbeat)
        heartbeat.layers_loaded += 1
    return blocks


def _read(network: Module, heartbeat: Heartbeat) -> None:
    for weight in dict(tree_flatten(network.parameters())).values():
        mx.eval(weight)
        heartbeat.advance()


def pace(networks: list[Module], tick: Callable[[], None]) -> None:
    """Has each network's layers finish one by one, and call `tick`.

    Otherwise a text encoder or a VAE would be one silent computation. On a CPU one layer can
    take minutes, and waiting costs nothing, so there every module with a weight counts.
    """
    on_cpu = mx.default_device() == mx.cpu
    paced: dict[type, type] = {}
    for network in networks:
        for path, module in network.named_modules():
            if path.rpartition(".")[2].isdigit() or (on_cpu and "weight" in module):
                kind = type(module)
                if kind not in paced:
                    paced[kind] = _paced(kind, tick)
                module.__class__ = paced[kind]


def _paced(kind: type, tick: Callable[[], None]) -> type:
    def call(self: Module, *args: object, **kwargs: object) -> object:
        result = kind.__call__(self, *args, **kwargs)
        mx.eval(result)
        tick()
        return result

    return type(kind.__name__, (kind,), {"__call__": call})
