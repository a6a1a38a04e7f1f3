"""One rank of test_tensor.py: `python tensor_rank.py WAY RANK PORTS FOLDER...`, with ports in JSON.

It runs the model in each folder over one real channel, and leaves what it found beside the model.
"""

import json
import os
import sys
from pathlib import Path

import mlx.core as mx
import tiny
from msgspec.structs import replace
from rig import start_command
from splits import STEPS, tokens_at

from exo_kernels import build, cpu, native
from exo_runner.distributed.channel import Channel
from exo_runner.engines.mlx import groups, loading
from exo_runner.engines.mlx.engine import Engine
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import Shard
from exo_runner.protocol.ranks import Step


def run(start, group):
    folder, progress = Path(start.dir), Progress()
    mx.synchronize()
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    model, config = loading.load(start, progress, group)
    mx.synchronize()
    held, peak = mx.get_active_memory() - before, mx.get_peak_memory() - before
    if folder.name == "mixed" and start.rank == 1:
        model._model.set_dtype(mx.float16)

    engine, logits = Engine(start, model, config, progress), []
    can_batch = engine.warm_up().can_batch
    assert engine.replayer.enabled == (native.kernels is not None)
    adapters = [engine.read_adapter(str(each)) for each in folder.glob("adapter")]
    engine.hold_adapters(adapters)
    for step, (sequences, _) in enumerate(STEPS):
        # The first step is a chunk of a prompt, which needs none of the last layer's sums.
        rows = Step(sequences=sequences, tokens=tokens_at(step).tolist(), samples=min(step, 1))
        engine.forward(replace(rows, adapter="".join(each.digest for each in adapters)))
        logits.append(engine._logits)
    mx.eval(logits[1:])
    mx.savez(
        str(folder / f"rank-{start.rank}"),
        logits=mx.concatenate(logits[1:]),
        facts=mx.array([can_batch, len(model.layers) - progress.layers_loaded, held, peak]),
    )


def main(way, rank, ports, *folders):
    mx.set_default_device(mx.cpu)
    mx.disable_compile()
    shards = [Shard(0, tiny.LAYERS, "127.0.0.1", *pair) for pair in json.loads(ports)]
    options = {"open": True, "transfer": "float16"} if way == "ring" else {}
    start = start_command("", rank=int(rank), shards=shards, tensor=True, **options)
    channel = Channel(start)
    group = groups.join(start, channel, Progress())
    assert isinstance(group, groups.MlxGroup) == (way == "ring")
    # Rank 1 waits for its device at each collective, as a GPU does. The others' are lazy.
    if way != "ring" and start.rank != 1 and sys.platform == "linux":
        cache = Path(os.environ.get("EXO_KERNEL_CACHE") or Path(folders[0]).parents[1] / "kernels")
        kernels = build.load(build.ensure(cache, cpu.best_target()))
        native.required, group.lazy = lambda: kernels, True
        if way == "replay":
            native.use(kernels)
    for folder in folders:
        kv_bits = 4 if Path(folder).name.endswith("4-bit cache") else 16
        run(replace(start, dir=folder, kv_bits=kv_bits), group)
    channel.all_gather(b"")
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
