"""One rank's share of a language model, behind the interface that every engine has."""

import functools
import itertools
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from msgspec.structs import replace

from exo_runner.protocol.engine import Capabilities, ItemImporter, Samples
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.kv import CacheOperation, EngineOperation, Reply, TransferOperation
from exo_runner.protocol.messages import Start
from exo_runner.protocol.ranks import PENDING, Adapter, Step, Tensor
from exo_runner.protocol.sampling import SamplingParams

from . import cuda, heap, sampler, tensors, warmup
from .adapters.files import Reader
from .adapters.held import HeldAdapters
from .caches import Caches
from .kv_transfer.connector import Connector
from .model import Cache, Model, inlet_of
from .replay import Replayer
from .vision.injection import with_images


class Engine:
    def __init__(
        self, start: Start, model: Model, config: dict[str, Any], progress: Progress
    ) -> None:
        self.config = config
        self._start = start
        self._model = model
        self._progress = progress
        self.replayer = Replayer(model, progress)
        self._adapter_reader = Reader(model.projections)
        self._adapters = HeldAdapters(model)
        self._rank = start.rank
        self._is_tensor = start.tensor
        self._is_stage = len(start.shards) > 1 and not start.tensor
        self._is_last = start.rank == len(start.shards) - 1
        self._transfer: mx.Dtype = getattr(mx, start.transfer or "float32")
        # From the latest forward pass: its logits by row and position, or on a stage its dtype.
        self._logits: mx.array | None = None
        self._dtype = self._transfer
        # From the latest sampling: its tokens, still on the device, and their sequences.
        self._sampled = mx.zeros(0, mx.int32)
        self._sampled_for: list[int] = []

    def warm_up(self) -> Capabilities:
        with self._model.reporting_lost_peers():
            has_head = self._rank == 0 or not self._is_stage
            found, sample = warmup.warm_up(self._model, self._progress, has_head=has_head)
            # The ranks of a tensor split run the same passes, whichever of them replay.
            if self.replayer.enabled or self._is_tensor:
                warmup.check_replay(self._model, self.replayer, found, has_head=has_head)
        self._needs_padding = found.padded
        # A replay pads what has to be, one layer at a time.
        self.caches = Caches(
            self._model.new_cache, padded=found.padded and not self.replayer.enabled
        )
        self.connector = Connector(self._model, self.caches, self._progress)
        if self._is_tensor and self._start.disk_cache:
            self.connector.prototype = sample  # A rank cannot run a pass by itself to make one.
        return replace(found, has_disk_cache=self.connector.open_disk(self._start, self.config))

    @property
    def kernel_seconds(self) -> float:
        return self.replayer.kernel_seconds

    def apply(self, operations: list[EngineOperation]) -> list[Reply]:
        replies: list[Reply] = []
        for _, run in itertools.groupby(operations, lambda each: isinstance(each, CacheOperation)):
            same = list(run)
            for copies in self.caches.apply([op for op in same if isinstance(op, CacheOperation)]):
                mx.eval(copies)
                heap.trim()
                self._progress.advance()
            for transfer in (op for op in same if isinstance(op, TransferOperation)):
                replies += self.connector.do(transfer)
        return replies

    def read_adapter(self, folder: str) -> Adapter:
        return self._adapter_reader.read(Path(folder))

    def hold_adapters(self, adapters: list[Adapter]) -> None:
        if self._adapters.hold(adapters):
            self.replayer.programs.clear()  # They keep the weights that they were captured with.
        self._progress.advance()

    def forward(self, step: Step) -> Tensor | None:
        self._adapters.apply(step.adapter)
        with self._model.reporting_lost_peers():
            hidden = self._forward(step)
        self._progress.advance()
        return hidden

    def sample(self, params: list[SamplingParams], step: Step) -> Callable[[], Samples]:
        logits, self._logits = self._logits, None
        if step.hidden:
            inputs = [tensors.array_of(step.hidden).astype(self._dtype)]
            head = functools.partial(self._head, step.samples)
            (logits,) = self.replayer.run(("head", step.samples), head, inputs, []) or head(
                inputs, []
            )
        assert logits is not None
        tokens, scores = sampler.sample(logits, params)
        self._sampled, self._sampled_for = tokens, step.sequences
        with self._model.reporting_lost_peers():
            mx.async_eval(tokens, scores)  # type: ignore[no-untyped-call]

        def read() -> Samples:
            with self._model.reporting_lost_peers():
                chosen: Any = tokens.tolist()
            on_host = [None if each is None else np.asarray(each) for each in scores]
            return Samples(chosen, on_host, mx.get_peak_memory())

        return read

    def importer(self) -> ItemImporter:
        return self.connector.importer()

    def release_memory(self) -> None:
        self.replayer.release_memory()
        heap.release()

    def _forward(self, step: Step) -> Tensor | None:
        cache = self.caches.select(step.sequences)
        inputs = [self._tokens(step), *([tensors.array_of(step.hidden)] if step.hidden else [])]
        build = functools.partial(self._layers, step.samples)
        has_images = step.overlay or step.shifts
        name = step.samples, step.adapter
        outputs = None if has_images else self.replayer.run(name, build, inputs, cache)
        if outputs is None:
            if self._needs_padding and len(step.sequences) > 1:
                self.caches.start_padding()
                cache = self.caches.select(step.sequences)
            if len(step.tokens[0]) == 1 and cuda.in_use():
                cuda.align(cache)
            with (
                with_images(self._model, step.overlay, step.shifts) if has_images else nullcontext()
            ):
                outputs = build(inputs, cache)
            self._start_computing(step, outputs, cache)
        if self._is_stage:
            return tensors.export(outputs[0], self._sampled) if outputs else None
        if outputs:
            (self._logits,) = outputs
        return None

    def _layers(self, samples: int, inputs: list[mx.array], cache: Cache) -> list[mx.array]:
        """The logits, or what the next stage needs, or nothing."""
        result = self._model.forward(inputs[0], cache, inlet_of(inputs[1:]))
        self._dtype = result.dtype
        if not self._is_stage:
            return [self._model.head(result, samples).flatten(0, 1)] if samples else []
        if self._is_last:
            return [result[:, -samples:].astype(self._transfer)] if samples else []
        return [result.astype(self._transfer)]

    def _head(self, samples: int, inputs: list[mx.array], _: Cache) -> list[mx.array]:
        return [self._model.head(inputs[0], samples).flatten(0, 1)]

    def _start_computing(self, step: Step, outputs: list[mx.array], cache: Cache) -> None:
        if not step.samples:
            warmup.fill_by_layer(cache, self._progress)
            return
        # Some of a cache's state feeds no result, and its graph would grow with every step.
        states = [layer.state for layer in cache]
        # Sampling or export will wait, unless another rank samples or the layers are being timed.
        waits = (self._rank or step.traced) and not self._is_stage
        (mx.eval if waits else mx.async_eval)(outputs, states)

    def _tokens(self, step: Step) -> mx.array:
        tokens = mx.array(step.tokens)
        if [PENDING] not in step.tokens:
            return tokens
        place = {sequence: row for row, sequence in enumerate(self._sampled_for)}
        rows = mx.array([[place.get(sequence, 0)] for sequence in step.sequences])
        return mx.where(tokens == PENDING, mx.maximum(self._sampled[rows], 0), tokens)
