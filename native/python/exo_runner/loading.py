"""Reads a rank's share of a model from disk, and tries it out. No code from the folder is run."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx_lm.utils import load_model

import exo_kernels

from .caches import Caches
from .folder import readable
from .heartbeat import Heartbeat
from .model import Slice, Whole
from .protocol import Start
from .stage import fill_by_layer

Config = dict[str, Any]


@dataclass(frozen=True)
class Abilities:
    """What warming up found out about a model. Only rank 0 learns the size of its vocabulary."""

    vocabulary_size: int
    can_batch: bool


def load(start: Start, heartbeat: Heartbeat, *, tuned: bool) -> tuple[Whole, Config]:
    with readable(Path(start.dir)) as folder:  # MLX keeps the weight files open.
        module, config = load_model(folder, lazy=True, trust_remote_code=False)
    if tuned:
        exo_kernels.adapt(module)
    shard = start.shards[start.rank]
    whole = len(start.shards) == 1
    model = Whole(module) if whole else Slice(module, shard.start_layer, shard.end_layer)

    for layer in model.layers:
        mx.eval(layer.parameters())
        heartbeat.layers_loaded += 1
        heartbeat.advance()
    if start.rank == 0:
        mx.eval(model.edge_weights())
    return model, config


def warm_up(model: Whole, rank: int, heartbeat: Heartbeat) -> Abilities:
    """Run each shape of step once, since a GPU compiles its kernels on first use.

    Each rank does so alone, so none waits without progress while a slower one is still loading.
    """
    caches = Caches(model.new_cache)

    def step(sequences: list[int], length: int) -> mx.array:
        cache = caches.select(sequences)
        tokens = mx.zeros((len(sequences), length), mx.int32)
        result = model.forward(tokens, cache, None if rank == 0 else mx.ones_like)
        fill_by_layer(cache, heartbeat)
        return result

    step([0], 4)
    result = step([0], 1)
    vocabulary_size = 0
    if rank == 0:
        result = model.head(result)
        vocabulary_size = result.shape[-1]
    mx.eval(result)

    # A batched rotating cache forgets the tokens that a plain one keeps for ever.
    can_batch = not any(getattr(cache, "keep", 0) for cache in model.new_cache())
    try:
        step([0, 1], 1)
        caches.drop([1])
    except Exception as error:  # mlx-lm has no way to ask, and models refuse in many ways.
        print(f"this model cannot batch, so jobs take turns: {error!r}", file=sys.stderr)
        can_batch = False
    return Abilities(vocabulary_size, can_batch)
