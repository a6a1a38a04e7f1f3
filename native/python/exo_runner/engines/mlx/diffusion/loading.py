"""Reads one rank's weights."""

import mlx.core as mx
from mlx.utils import tree_flatten

from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import Shard

from .model import Model, Module


def load(model: Model, shard: Shard, progress: Progress, *, leads: bool) -> list[Module]:
    """Returns the shard's blocks. MLX reads lazily, so other ranks' weights stay on the disk."""
    blocks = model.take_blocks()[shard.start_layer : shard.end_layer]
    if len(blocks) < shard.end_layer - shard.start_layer:
        raise ValueError(f"the model has fewer than {shard.end_layer} transformer blocks")
    for network in [model.transformer, *(model.outer() if leads else [])]:
        _read(network, progress)
    for block in blocks:
        _read(block, progress)
        progress.layers_loaded += 1
    return blocks


def _read(network: Module, progress: Progress) -> None:
    for weight in dict(tree_flatten(network.parameters())).values():
        mx.eval(weight)
        progress.advance()
