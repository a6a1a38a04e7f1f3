"""The life of a runner: connect, load, warm up, and then lead or follow until it is killed."""

from pathlib import Path
from typing import NoReturn

from . import device, loading
from .heartbeat import Heartbeat
from .language import Language
from .leader import Leader
from .node import Node
from .protocol import Phase, Start
from .ring import Ring
from .stage import Stage


def serve(node: Node, *, on_gpu: bool, kernel_cache: Path | None) -> NoReturn:
    start = node.next_order()
    if not isinstance(start, Start):
        raise ValueError("the first order must be start")
    heartbeat = Heartbeat(node)

    tuned = False
    if on_gpu:
        device.use_gpu(start)
    else:
        tuned = device.use_cpu(start, kernel_cache)
    ring = Ring(start) if len(start.shards) > 1 else None

    heartbeat.announce(Phase.LOADING)
    model, config = loading.load(start, heartbeat, tuned=tuned)
    stage = Stage(model, ring, heartbeat)

    heartbeat.announce(Phase.WARMING_UP)
    abilities = loading.warm_up(model, start.rank, heartbeat)

    if ring and not ring.is_first:
        heartbeat.announce(Phase.IDLE)
        while True:
            stage.run(ring.next_plan())

    language = Language(Path(start.dir), config, start.context_length, abilities.vocabulary_size)
    leader = Leader(node, heartbeat, stage, language, start.max_batch if abilities.can_batch else 1)
    heartbeat.announce(Phase.IDLE)
    while True:
        leader.step()
