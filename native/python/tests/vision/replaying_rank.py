"""One rank of test_steering.py: `python replaying_rank.py SPLIT RANK PORTS FOLDER...`.

Over one real ring, it carries out the plans that lie beside each model, and leaves their logits.
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import tiny
from rig import Counters, start_order

from exo_runner.engines.mlx import loading
from exo_runner.engines.mlx.warmup import warm_up
from exo_runner.plan import Plan
from exo_runner.protocol.messages import Shard
from exo_runner.ring import Ring
from exo_runner.stage import Stage


def replay(start, ring, split):
    folder, counters = Path(start.dir), Counters()
    model, _ = loading.load(start, counters, tuned=False, group=ring.group)
    abilities = warm_up(model, 0 if start.tensor else start.rank, counters)
    stage = Stage(model, ring, counters, padded=abilities.padded)
    plans = map(Plan.from_json, json.loads((folder / "plans.json").read_text()))
    logits = [stage.run(plan if ring.is_first else ring.next_plan()) for plan in plans]
    if ring.is_first:
        sampled = [each.flatten() for each in logits if each is not None]
        mx.save(str(folder / split), mx.concatenate(sampled))


def main(split, rank, ports, *folders):
    mx.set_default_device(mx.cpu)
    mx.disable_compile()
    tensor = split == "tensor"
    layers = [(0, tiny.LAYERS)] * 2 if tensor else [(0, 2), (2, tiny.LAYERS)]
    pairs = zip(layers, json.loads(ports), strict=True)
    shards = [Shard(*own, "127.0.0.1", *pair) for own, pair in pairs]
    start = replace(start_order(""), rank=int(rank), shards=shards, tensor=tensor)
    ring = Ring(start)
    for folder in folders:
        replay(replace(start, dir=folder), ring, split)
    ring.meet()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
