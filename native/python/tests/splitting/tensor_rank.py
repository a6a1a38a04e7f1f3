"""One rank of test_tensor.py: `python tensor_rank.py RANK PORTS FOLDER...`, with ports in JSON.

It runs the model in each folder over one real ring, and leaves what it found beside the model.
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import tiny
from rig import Counters, start_order
from splits import STEPS, tokens_at

from exo_kernels import build, cpu
from exo_runner.engines.mlx import loading
from exo_runner.engines.mlx.warmup import warm_up
from exo_runner.plan import Plan
from exo_runner.protocol.messages import Phase, Shard
from exo_runner.ring import Ring
from exo_runner.stage import Stage


def run(start, ring):
    folder, counters = Path(start.dir), Counters()
    mx.synchronize()
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    model, _ = loading.load(start, counters, tuned=False, group=ring.group)
    mx.synchronize()
    held, peak = mx.get_active_memory() - before, mx.get_peak_memory() - before
    if folder.name == "mixed" and start.rank == 1:
        model._model.set_dtype(mx.float16)

    abilities = warm_up(model, 0, counters)
    stage = Stage(model, ring, counters, padded=abilities.padded)
    logits = []
    for step, (sequences, _) in enumerate(STEPS):
        # The first step is a chunk of a prompt, which leaves the last layer's sums unevaluated.
        own = Plan(Phase.DECODING, [], sequences, tokens_at(step).tolist(), samples=min(step, 1))
        logits.append(stage.run(own if ring.is_first else ring.next_plan()))
    mx.savez(
        str(folder / f"rank-{start.rank}"),
        logits=mx.concatenate(logits[1:])[:, 0],
        facts=mx.array(
            [abilities.can_batch, len(model.layers) - counters.layers_loaded, held, peak]
        ),
    )


def ring_sum(scratch):
    if sys.platform != "linux":
        return None
    cache = Path(os.environ.get("EXO_KERNEL_CACHE") or Path(scratch).parents[1] / "kernels")
    return build.load(build.ensure(cache, cpu.best_target())).ring_sum


def main(rank, ports, *folders):
    mx.set_default_device(mx.cpu)
    mx.disable_compile()
    shards = [Shard(0, tiny.LAYERS, "127.0.0.1", *pair) for pair in json.loads(ports)]
    start = replace(start_order(""), rank=int(rank), shards=shards, tensor=True)
    # Of two ranks only one offers direct sums, so both must use MLX's. Of three, all do.
    ring = Ring(start, ring_sum(folders[0]) if len(shards) == 3 or start.rank == 0 else None)
    assert bool(ring.group._direct_sum) == (len(shards) == 3 and sys.platform == "linux")
    for folder in folders:
        run(replace(start, dir=folder), ring)
    ring.meet()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
