"""Starts the engine for language, embedding, reranking and speech models."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mlx_lm.utils import load_config
from msgspec.structs import replace

from exo_runner.distributed.channel import Channel
from exo_runner.frontend.language import read_generation_config
from exo_runner.protocol.engine import Loaded, Tokenizer, VisionEncoder
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import Start

from . import groups, loading
from .device import device_status, use_device
from .embedding import engine as embedding
from .engine import Engine
from .folder import readable
from .tokenizer import read_tokenizer
from .vision.encoder import Encoder

__all__ = ["device_status", "load", "use_device"]


def load(start: Start, channel: Channel | None, progress: Progress) -> Loaded:
    if start.pooling:
        pooler = embedding.Reranker if start.pooling == "reranker" else embedding.Embedder
        return pooler(start, progress)
    if _is_whisper(Path(start.dir)):
        from .speech import engine as speech  # Its packages are only in its own environment.

        return speech.Engine(Path(start.dir), progress)
    parts = _Parts(start, progress)
    group = groups.join(start, channel, progress) if channel and start.tensor else None
    engine = Engine(start, *loading.load(start, progress, group), progress)
    if channel and group:
        channel.all_gather(b"")  # Metal kills a graph that waits for a rank that is still loading.
    return engine, parts


def _is_whisper(folder: Path) -> bool:
    with readable(folder) as files:
        return load_config(files).get("model_type") == "whisper"


class _Parts:
    def __init__(self, start: Start, progress: Progress) -> None:
        self._start = start
        self._progress = progress
        if start.rank == 0:
            # Load it in parallel: it is as slow as a small model, and adds to recovery time.
            self._tokenizer = ThreadPoolExecutor(1).submit(read_tokenizer, Path(start.dir))

    def tokenizer(self) -> Tokenizer:
        return self._tokenizer.result()

    def vision_encoder(self) -> VisionEncoder:
        separate = Path(self._start.tower_dir) if self._start.tower_dir else None
        return Encoder(Path(self._start.dir), separate, self.tokenizer(), self._progress)

    def generation_config(self) -> dict[str, Any]:
        return read_generation_config(self._start.dir)

    def draft_engine(self) -> Engine | None:
        start, progress = self._start, self._progress
        if not start.draft_dir:
            return None
        alone = replace(
            start, dir=start.draft_dir, shards=start.shards[:1], tensor=False, disk_cache=None
        )
        return Engine(alone, *loading.load(alone, progress), progress)
