"""One rank's share of a GGUF language model, behind the interface that every engine has."""

import functools
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from exo_llama import upstream
from exo_llama.library import FINAL_NORM, LOGITS, MAX_TOKENS
from exo_runner.protocol.engine import UNLIMITED, Capabilities, Footprint, ItemImporter, Samples
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.kv import CacheOperation, Drop, EngineOperation, Reply
from exo_runner.protocol.messages import Start
from exo_runner.protocol.ranks import PENDING, Adapter, Step, Tensor
from exo_runner.protocol.sampling import SamplingParams

from . import sampler
from .caches import Caches
from .connector import Connector
from .context import MAX_SEQUENCES, Batch, Context, Floats
from .device import gpu_bytes
from .model import Model
from .pool import Pool

_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


class Engine:
    def __init__(self, start: Start, model: Model, progress: Progress) -> None:
        self.config: dict[str, Any] = {"max_position_embeddings": model.context_length}
        self.kernel_seconds = 0.0
        self.model = model
        self._progress = progress
        self._is_stage = len(start.shards) > 1
        self._shares_cores = any(shard.ip.startswith("127.") for shard in start.shards)
        end = FINAL_NORM if start.rank == len(start.shards) - 1 else model.layers.stop
        cuts = model.layers.start, end if self._is_stage else LOGITS
        bits = start.kv_bits if model.library.exo_model_can_quantize_cache(model.handle) else 16
        self.pool = Pool(functools.partial(Context, model, cuts, kv_bits=bits), progress)
        self.caches = Caches(self.pool)
        layout = f"llama.cpp of {upstream.VERSION}, {bits} bits"
        self.connector = Connector(model.layers, layout, self.caches, progress)
        self._has_disk_cache = self.connector.open_disk(start, self.config)
        leads = self._is_stage and start.rank == 0
        self._head = Context(model, (FINAL_NORM, LOGITS), MAX_TOKENS, 1) if leads else None
        self._logits: Floats | None = None
        # From the latest sampling, by sequence.
        self._sampled: dict[int, int] = {}

    def warm_up(self) -> Capabilities:
        """Runs each shape of step once, since a GPU compiles its kernels on first use."""
        pool, width = self.pool, self.pool.context.outlet_width

        def step(sequences: list[int], length: int) -> None:
            count = len(sequences)
            inlet = (
                np.ones((count * length, width), np.float32) if self.model.layers.start else None
            )
            pool.run(sequences, [[0] * length] * count, 1, inlet)

        step([0], 1)
        first = pool.snapshot(0).nbytes
        step([0], 1)
        per_window_token = pool.snapshot(0).nbytes - first
        # Where llama.cpp keeps a window's tokens apart from the rest, it keeps no others.
        window = self.model.library.llama_model_n_swa(self.model.llama)
        footprint = Footprint(
            per_token=pool.span(0, 0, 1).nbytes,
            per_window_token=per_window_token,
            window=window if pool.context.has_spans else UNLIMITED,
            fixed=first - per_window_token,
        )
        step([0, 1], 1)
        if self.model.offload.layers_on:
            step([0], 64)
        self.apply([Drop(0), Drop(1)])
        if self._head:
            self._run_head(np.ones((1, width), np.float32))

        pool.footprint = footprint
        held = pool.bytes_of(pool.context.cells, pool.context.sequences)
        pool.capacity = self.model.free_cache_bytes() + held
        # Every context also has room for the windows of one pass, and for src/state.cpp's id.
        overhead = pool.bytes_of(min(pool.context.cells, window + MAX_TOKENS), 0)
        return Capabilities(
            vocabulary_size=0 if self.model.layers.start else self.model.vocabulary_size,
            can_batch=True,
            padded=False,
            trimmable=not pool.context.has_snapshots,
            asynchronous=False,
            footprint=footprint,
            capacity=pool.capacity - overhead,
            output_shape=(width,) if self._is_stage else (),
            max_sequences=MAX_SEQUENCES,
            mirrors_llama=True,
            has_disk_cache=self._has_disk_cache,
        )

    def apply(self, operations: list[EngineOperation]) -> list[Reply]:
        replies: list[Reply] = []
        for operation in operations:
            if isinstance(operation, CacheOperation):
                self.caches.apply(operation)
            else:
                self.caches.settle()
                replies += self.connector.do(operation)
        if operations:
            self.caches.settle()
        return replies

    def read_adapter(self, folder: str) -> Adapter:
        raise RejectedError("model", "a GGUF model takes no adapters: use a safetensors one")

    def hold_adapters(self, adapters: list[Adapter]) -> None:
        """There are none."""

    def forward(self, step: Step) -> Tensor | None:
        rows = [
            [max(self._sampled[sequence], 0)] if row == [PENDING] else row
            for sequence, row in zip(step.sequences, step.tokens, strict=True)
        ]
        began = time.perf_counter()
        inlet = _rows_of(step.hidden) if step.hidden else None
        result = self.pool.run(step.sequences, rows, step.samples, inlet)
        self.kernel_seconds = time.perf_counter() - began
        if self._is_stage and self._shares_cores:  # The next rank needs them now.
            self.model.library.exo_rest_threads()
        if not self._is_stage:
            self._logits = result
        elif len(result):
            shape = len(rows), len(result) // len(rows), result.shape[1]
            return Tensor("float32", shape, result.data.cast("B"))
        return None

    def sample(self, params: list[SamplingParams], step: Step) -> Callable[[], Samples]:
        logits, self._logits = self._logits, None
        if step.hidden:
            logits = self._run_head(_rows_of(step.hidden))
        assert logits is not None
        rows = list(zip(logits, params, strict=True))
        tokens = [sampler.sample(*row) for row in rows]
        self._sampled = dict(zip(step.sequences, tokens, strict=False))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _PEAK_UNIT
        scores = [row if each.wants_scores else None for row, each in rows]
        samples = Samples(tokens, scores, peak + gpu_bytes())
        return lambda: samples

    def importer(self) -> ItemImporter:
        return self.connector.importer()

    def release_memory(self) -> None:
        self.pool.shrink()

    def _run_head(self, hidden: Floats) -> Floats:
        """The head has no cache, so its rows may as well be one sequence."""
        assert self._head
        batch = Batch.of([[0] * len(hidden)], [1], [0], len(hidden), hidden)
        logits = self._head.run(batch, self._progress.advance)
        self._head.drop(1)
        return logits


def _rows_of(hidden: Tensor) -> Floats:
    """It is copied only if it has come at an odd address."""
    rows = np.frombuffer(hidden.data, np.float32).reshape(-1, hidden.shape[-1])
    return np.require(rows, requirements="A")
