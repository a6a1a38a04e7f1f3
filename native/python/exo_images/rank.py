"""The life of an image runner: connect, load, warm up, and lead or follow until it is killed."""

from pathlib import Path
from typing import NoReturn

from exo_runner.engines.mlx import device
from exo_runner.protocol.heartbeat import Heartbeat
from exo_runner.protocol.messages import Phase, Start
from exo_runner.protocol.node import Node

from . import flux, loading, qwen
from .circuit import Circuit
from .follower import follow
from .layout import Layout
from .leader import Leader
from .stage import Stage

FAMILIES = flux.FAMILIES | qwen.FAMILIES


def serve(node: Node, *, on_gpu: bool, kernel_cache: Path | None) -> NoReturn:
    start = node.next_order()
    if not isinstance(start, Start):
        raise ValueError("the first order must be start")
    heartbeat = Heartbeat(node)
    if on_gpu:
        device.use_gpu(start)
    else:
        device.use_cpu(start, kernel_cache)
    layout = Layout(start.shards)
    circuit = Circuit(start, heartbeat.advance)

    heartbeat.announce(Phase.LOADING)
    family = FAMILIES[start.painter]
    model = family.open(Path(start.dir), family)
    shard = start.shards[start.rank]
    blocks = loading.load(model, shard, heartbeat, leads=start.rank == 0)
    stage = Stage(model, blocks, ends=layout.ends(start.rank))

    heartbeat.announce(Phase.WARMING_UP)
    if start.rank > 0:
        # It warms up with rank 0's first picture, and the instance is not ready before that.
        heartbeat.announce(Phase.IDLE)
        follow(stage, circuit, start.rank, heartbeat)
    leader = Leader(node, heartbeat, model, stage, layout, circuit)
    leader.warm_up()
    heartbeat.announce(Phase.IDLE)
    while True:
        leader.serve_next()
