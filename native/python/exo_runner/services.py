"""Puts front end, scheduler and executor together, for each kind of model."""

import functools
import time
from typing import Any, NoReturn, Protocol

import msgspec
from msgspec.structs import replace

from .distributed.channel import Channel
from .distributed.executor import Executor
from .distributed.task_executor import TaskExecutor
from .distributed.worker import Worker
from .frontend import embeddings, request
from .frontend.language import Language, read_generation_config
from .loop import Loop
from .protocol.engine import (
    Capabilities,
    DiffusionEngine,
    EmbeddingEngine,
    LanguageEngine,
    LanguageParts,
    Loaded,
)
from .protocol.heartbeat import Progress
from .protocol.jobs import Checkpoint, Task
from .protocol.messages import Job, Output, Start
from .protocol.node import Node
from .scheduler.draft_model import DraftModel
from .scheduler.limits import Limits
from .scheduler.remote_prefill import KVExport, KVImport
from .scheduler.scheduler import Scheduler
from .scheduler.speculation import Speculation
from .scheduler.tasks import TaskScheduler
from .scheduler.tracing import Tracing
from .scheduler.vision import Vision

_MAX_WAITING = 1024
# Each may hold an original of 20 MiB.
_MAX_WAITING_IMAGES = 32

AnyLoop = Loop[Any, Any, Any]


class Service(Protocol):
    def warm_up(self) -> None: ...
    def lead(self, node: Node) -> AnyLoop: ...
    def follow(self) -> NoReturn: ...


class TextService:
    def __init__(
        self,
        start: Start,
        engine: LanguageEngine,
        parts: LanguageParts,
        channel: Channel | None,
        progress: Progress,
    ) -> None:
        self.worker = Worker(engine, channel, progress, tensor=start.tensor)
        self._start = start
        self._parts = parts
        self._progress = progress
        self._draft: DraftModel | None = None

    def warm_up(self) -> None:
        start, engine = self._start, self.worker.engine
        self.capabilities = own = engine.warm_up()
        if start.rank > 0:
            return
        if start.speculation and (draft := self._parts.draft_model(own.vocabulary_size)):
            draft_engine, its = draft
            self._draft = DraftModel(draft_engine, its, time.monotonic)
            footprint = own.footprint + its.footprint
            self.capabilities = replace(own, footprint=footprint, capacity=its.capacity)
        self.language = Language(
            self._parts.tokenizer(),
            engine.config,
            start.context_length,
            own.vocabulary_size,
            read_generation_config(start.dir),
        )

    def follow(self) -> NoReturn:
        self._gather_capabilities()
        self.worker.follow()

    def lead(self, node: Node) -> AnyLoop:
        start, ranks = self._start, self._gather_capabilities()
        limits = Limits.of(ranks, start.max_batch, tensor=start.tensor)
        scheduler = Scheduler(ranks, limits, time.monotonic, prefix_cache=start.prefix_cache)
        scheduler.plugins.append(Tracing(scheduler))
        if not start.tensor:  # KV transfer moves whole layers, which no tensor rank has.
            scheduler.plugins += [KVImport(scheduler), KVExport(scheduler)]
        # Padded models have latent attention, where a second token in a step can
        # cost as much as a hundred steps.
        if start.speculation and not any(rank.padded for rank in ranks):
            trimmable = scheduler.cache.trimmable
            scheduler.plugins.append(Speculation(self._draft, time.monotonic, trimmable=trimmable))
        self.encoder = self._parts.vision_encoder() if start.multimodal else None
        if self.encoder:
            scheduler.plugins.append(Vision(scheduler, self.encoder))

        prepare = functools.partial(request.prepare, self.language, self.encoder)
        executor = Executor(self.worker, limits.in_flight)
        return Loop(node, self._progress, prepare, scheduler, executor, _MAX_WAITING)

    def _gather_capabilities(self) -> list[Capabilities]:
        if not (channel := self.worker.channel):
            return [self.capabilities]
        ranks = channel.all_gather(msgspec.msgpack.encode(self.capabilities))
        return [msgspec.msgpack.decode(each, type=Capabilities) for each in ranks]


class EmbeddingService:
    def __init__(self, engine: EmbeddingEngine, progress: Progress) -> None:
        self._engine = engine
        self._progress = progress

    def warm_up(self) -> None:
        self._engine.embed([[0, 0]])

    def follow(self) -> NoReturn:
        raise ValueError("an embedding model is never split")

    def lead(self, node: Node) -> AnyLoop:
        executor = TaskExecutor(self._progress, self._engine.release_memory)
        prepare = functools.partial(embeddings.prepare, self._engine)
        scheduler = TaskScheduler(preempts=True)
        return Loop(node, self._progress, prepare, scheduler, executor, _MAX_WAITING)


class DiffusionService:
    def __init__(self, engine: DiffusionEngine, progress: Progress) -> None:
        self._engine = engine
        self._progress = progress

    def warm_up(self) -> None:
        self._engine.warm_up()

    def follow(self) -> NoReturn:
        self._engine.follow()

    def lead(self, node: Node) -> AnyLoop:
        executor = TaskExecutor(self._progress, self._engine.release_memory)
        self._engine.checkpoint = executor.checkpoint
        scheduler = TaskScheduler(preempts=False)  # The ranks store keys for one image at a time.

        def prepare(job: Job, _: Checkpoint) -> tuple[Output, Task]:
            return self._engine.prepare(job)

        loop = Loop(node, self._progress, prepare, scheduler, executor, _MAX_WAITING_IMAGES)
        executor.poll = loop.poll
        return loop


def service_of(
    start: Start,
    loaded: Loaded,
    channel: Channel | None,
    progress: Progress,
) -> Service:
    if isinstance(loaded, tuple):
        return TextService(start, *loaded, channel, progress)
    if isinstance(loaded, EmbeddingEngine):
        return EmbeddingService(loaded, progress)
    return DiffusionService(loaded, progress)
