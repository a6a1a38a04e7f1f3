"""Puts rank 0's loop together from what the node asked for and what all the ranks can do."""

import sys
from dataclasses import replace

from .draft import Draft
from .engines.mlx import loading
from .engines.mlx.vision.sight import Eyes
from .engines.mlx.warmup import Abilities, warm_up
from .frontend.language import Language
from .intake import Intake
from .leader import Leader
from .protocol.heartbeat import Heartbeat
from .protocol.messages import Start
from .protocol.node import Node
from .roster import Roster
from .scheduler.chunking import ChunkSizer
from .scheduler.memory import Memory
from .scheduler.speculation import Speculator
from .stage import Stage


def load_draft(
    start: Start, heartbeat: Heartbeat, own: Abilities, *, tuned: bool
) -> tuple[Draft | None, Abilities]:
    """The draft, and rank 0's abilities once it has to hold the draft's cache too."""
    layers_loaded = heartbeat.layers_loaded
    alone = replace(start, dir=start.draft_dir, shards=start.shards[:1])
    try:
        model, _ = loading.load(alone, heartbeat, tuned=tuned)
        its = warm_up(model, 0, heartbeat)
        if its.vocabulary_size != own.vocabulary_size:
            raise ValueError(f"it knows {its.vocabulary_size} tokens, not {own.vocabulary_size}")
    except Exception as error:  # A draft only saves time, so it must not take the model down.
        print(f"serving without the draft model, which cannot be used: {error}", file=sys.stderr)
        return None, own
    finally:
        heartbeat.layers_loaded = layers_loaded
    draft = Draft(Stage(model, None, heartbeat, padded=its.padded), trimmable=its.trimmable)
    return draft, replace(own, footprint=own.footprint + its.footprint, room=its.room)


def new_leader(
    start: Start,
    node: Node,
    heartbeat: Heartbeat,
    stage: Stage,
    language: Language,
    ranks: list[Abilities],
    draft: Draft | None,
    *,
    tuned: bool = False,
) -> Leader:
    trimmable = all(rank.trimmable for rank in ranks)
    padded = any(rank.padded for rank in ranks)
    memory = Memory(
        [rank.footprint for rank in ranks], [rank.room for rank in ranks], padded=padded
    )
    max_batch = start.max_batch if all(rank.can_batch for rank in ranks) else 1
    roster = Roster(memory, max_batch, trimmable=trimmable, reuse=start.prefix_cache)
    # The padded models are those with latent attention, for which a second token in a step can
    # cost as much as a hundred steps.
    speculates = start.speculation and not padded
    speculator = Speculator(draft, trimmable=trimmable) if speculates else None
    stages = 1 if start.tensor else len(ranks)
    chunks = ChunkSizer(latent=padded)
    eyes = Eyes(start, language, heartbeat, tuned=tuned) if start.sees else None
    intake = Intake(node, heartbeat, language, roster, eyes)
    return Leader(node, heartbeat, stage, intake, roster, speculator, chunks, stages)
