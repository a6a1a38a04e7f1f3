"""The life of a runner: connect, load, warm up, and then lead or follow until it is killed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

import exo_kernels

from . import assembly
from .engines.mlx import device, loading
from .engines.mlx.embedding import model as embedding
from .engines.mlx.embedding.embedder import Embedder
from .engines.mlx.warmup import Abilities, warm_up
from .frontend.language import Language, read_generation_config, read_tokenizer
from .protocol.heartbeat import Heartbeat
from .protocol.messages import Phase, Start
from .protocol.node import Node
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
    if len(start.shards) == 1 and embedding.is_in(Path(start.dir)):
        _serve_embeddings(node, start, heartbeat, tuned=tuned)
    _serve_language(node, start, heartbeat, tuned=tuned)


def _serve_embeddings(node: Node, start: Start, heartbeat: Heartbeat, *, tuned: bool) -> NoReturn:
    heartbeat.announce(Phase.LOADING)
    model = embedding.EmbeddingModel(Path(start.dir), heartbeat, tuned=tuned)
    heartbeat.announce(Phase.WARMING_UP)
    model.embed([[0, 0]])
    heartbeat.announce(Phase.IDLE)
    embedder = Embedder(node, heartbeat, model)
    while True:
        embedder.step()


def _serve_language(node: Node, start: Start, heartbeat: Heartbeat, *, tuned: bool) -> NoReturn:
    if start.rank == 0:
        # It takes as long as a small model's weights, and after a failure streams are waiting.
        tokenizer = ThreadPoolExecutor(1).submit(read_tokenizer, Path(start.dir))
    ring = Ring(start, exo_kernels.ring_sum if tuned else None) if len(start.shards) > 1 else None

    heartbeat.announce(Phase.LOADING)
    model, config = loading.load(start, heartbeat, tuned=tuned, group=ring.group if ring else None)
    if ring and ring.group:
        ring.meet()  # Metal kills a graph that waits for a rank that is still loading.

    heartbeat.announce(Phase.WARMING_UP)
    own = warm_up(model, 0 if start.tensor else start.rank, heartbeat)
    stage = Stage(model, ring, heartbeat, padded=own.padded)

    if ring and not ring.is_first:
        heartbeat.announce(Phase.IDLE)
        ring.survey(own.to_json)
        while True:
            stage.run(ring.next_plan())

    draft = None
    if start.draft_dir and start.speculation:
        draft, own = assembly.load_draft(start, heartbeat, own, tuned=tuned)
    generation_config = read_generation_config(Path(start.dir))
    language = Language(
        tokenizer.result(), config, start.context_length, own.vocabulary_size, generation_config
    )
    heartbeat.announce(Phase.IDLE)
    ranks = list(map(Abilities.from_json, ring.survey(own.to_json))) if ring else [own]
    leader = assembly.new_leader(start, node, heartbeat, stage, language, ranks, draft, tuned=tuned)
    while True:
        leader.step()
