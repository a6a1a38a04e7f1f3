"""Starts the engine for diffusion models."""

from pathlib import Path

from exo_runner.distributed.channel import Channel
from exo_runner.engines.mlx.device import device_status, use_device
from exo_runner.protocol.engine import Loaded
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import Start

from . import flux, loading, qwen
from .engine import Engine
from .layout import Layout
from .stage import Stage

__all__ = ["device_status", "load", "use_device"]

FAMILIES = flux.FAMILIES | qwen.FAMILIES


def load(start: Start, channel: Channel | None, progress: Progress) -> Loaded:
    family, layout = FAMILIES[start.diffusion_family], Layout(start.shards)
    model = family.open(Path(start.dir), family)
    blocks = loading.load(model, start.shards[start.rank], progress, leads=start.rank == 0)
    stage = Stage(model, blocks, ends=layout.ends(start.rank))
    return Engine(model, stage, layout, channel, progress)
