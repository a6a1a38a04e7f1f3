"""Puts front end, scheduler and executor together, for each kind of model."""

import contextlib
import functools
import secrets
import sys
import time
from typing import Any, NoReturn, Protocol

import msgspec
from msgspec.structs import replace

from .distributed.channel import Channel
from .distributed.executor import Executor
from .distributed.journal import Journal
from .distributed.task_executor import TaskExecutor
from .distributed.worker import Worker
from .frontend import request
from .frontend.embeddings import Embeddings
from .frontend.language import Language
from .frontend.rerank import Reranker
from .loop import Loop
from .protocol.engine import (
    Capabilities,
    DiffusionEngine,
    Footprint,
    LanguageEngine,
    LanguageParts,
    Loaded,
    SpeechEngine,
)
from .protocol.heartbeat import Heartbeat, Progress
from .protocol.jobs import Checkpoint, Task
from .protocol.kv import Inventory
from .protocol.messages import Job, Output, Phase, Start
from .protocol.node import Node
from .protocol.pooling import EmbeddingEngine, RerankEngine
from .scheduler.adapters import Adapters
from .scheduler.disk_cache import DiskCache
from .scheduler.draft_model import DraftModel
from .scheduler.limits import Limits
from .scheduler.migration import Migrator
from .scheduler.remote_prefill import KVExport, KVImport
from .scheduler.scheduler import Scheduler
from .scheduler.speculation import Speculation
from .scheduler.tasks import TaskScheduler
from .scheduler.tracing import Tracing
from .scheduler.vision import Vision

_MAX_WAITING = 1024
# Each may hold an image of 20 MiB, or a recording of 25.
_MAX_WAITING_FILES = 32
_STANDBY_POLL_SECONDS = 0.01

AnyLoop = Loop[Any, Any, Any]


class Service(Protocol):
    def warm_up(self) -> None: ...
    def lead(self, node: Node, channel: Channel | None) -> AnyLoop: ...
    def follow(self, channel: Channel | None) -> NoReturn: ...

    def stand_by(self, node: Node, heartbeat: Heartbeat) -> Start:
        """Takes in the caches of the generation before, until the node starts this one."""
        raise ValueError("only a language model has caches to wait for")


class TextService(Service):
    """It lasts from one generation to the next, and so do the engine and the journal."""

    def __init__(
        self, start: Start, engine: LanguageEngine, parts: LanguageParts, progress: Progress
    ) -> None:
        self.engine = engine
        self._start = start
        self._parts = parts
        self._progress = progress
        self._draft: DraftModel | None = None

    def warm_up(self) -> None:
        start, engine = self._start, self.engine
        own = engine.warm_up()
        self._journal = Journal(start.transfer or "float32", own.output_shape)
        footprint = own.footprint + Footprint(self._journal.token_bytes)
        self.capabilities = own = replace(own, footprint=footprint)
        if start.rank > 0:
            return
        if start.speculation and (draft := self._load_draft(own.vocabulary_size)):
            draft_engine, its = draft
            self._draft = DraftModel(draft_engine, its, time.monotonic)
            footprint = own.footprint + its.footprint
            self.capabilities = replace(own, footprint=footprint, capacity=its.capacity)
        self.language = Language(
            self._parts.tokenizer(),
            engine.config,
            start.context_length,
            own.vocabulary_size,
            self._parts.generation_config(),
        )
        self.encoder = self._parts.vision_encoder() if start.multimodal else None

    def stand_by(self, node: Node, heartbeat: Heartbeat) -> Start:
        budget = self.capabilities.capacity
        with contextlib.closing(self.engine.importer()) as importer:
            self._progress.slots = importer.slots
            heartbeat.announce(Phase.STANDBY)
            while True:
                for command in node.receive(0):
                    if command.start:
                        return command.start
                    if command.budget:
                        budget = min(
                            self.capabilities.capacity, command.budget.bytes[self._start.rank]
                        )
                if item := importer.receive(_STANDBY_POLL_SECONDS, budget):
                    self._journal.add(*item)
                if importer.done and self._progress.phase != Phase.MIGRATED:
                    heartbeat.announce(Phase.MIGRATED)

    def follow(self, channel: Channel | None) -> NoReturn:
        self._gather(channel)
        self._worker(channel).follow()

    def lead(self, node: Node, channel: Channel | None) -> AnyLoop:
        start, (ranks, inventories) = self._start, self._gather(channel)
        limits = Limits.of(ranks, start.max_batch, tensor=start.tensor)
        # Ranks may bring items of any earlier generation, whose numbers must not recur.
        first_item = secrets.randbits(62)
        scheduler = Scheduler(
            ranks, limits, time.monotonic, prefix_cache=start.prefix_cache, first_item=first_item
        )
        scheduler.cache.recover(inventories)
        scheduler.plugins += [Tracing(scheduler), Adapters(scheduler)]
        if all(rank.has_disk_cache for rank in ranks):
            scheduler.plugins.append(DiskCache(scheduler))
        if not start.tensor:  # KV transfer moves whole layers, which no tensor rank has.
            scheduler.plugins += [KVImport(scheduler), KVExport(scheduler), Migrator(scheduler)]
        if self._draft:
            self._draft.free_all()
        # Padded models have latent attention, where a second token in a step can
        # cost as much as a hundred steps.
        if start.speculation and not any(rank.padded for rank in ranks):
            trimmable = scheduler.cache.trimmable
            speculation = Speculation(
                self._draft, time.monotonic, trimmable=trimmable, mirrors_llama=limits.mirrors_llama
            )
            scheduler.plugins.append(speculation)
        if self.encoder:
            scheduler.plugins.append(Vision(scheduler, self.encoder))

        prepare = functools.partial(
            request.prepare, self.language, self.encoder, self.engine.read_adapter
        )
        executor = Executor(self._worker(channel), limits.in_flight)
        return Loop(node, self._progress, prepare, scheduler, executor, _MAX_WAITING)

    def _load_draft(self, vocabulary_size: int) -> tuple[LanguageEngine, Capabilities] | None:
        layers_loaded = self._progress.layers_loaded
        try:
            if not (engine := self._parts.draft_engine()):
                return None
            its = engine.warm_up()
            if its.vocabulary_size != vocabulary_size:
                raise ValueError(f"it knows {its.vocabulary_size} tokens, not {vocabulary_size}")
        except Exception as error:  # Drafts only save time, so they must not take the model down.
            print(
                f"serving without the draft model, which cannot be used: {error}", file=sys.stderr
            )
            return None
        finally:
            self._progress.layers_loaded = layers_loaded
        return engine, its

    def _worker(self, channel: Channel | None) -> Worker:
        return Worker(
            self.engine, self._journal, channel, self._progress, tensor=self._start.tensor
        )

    def _gather(self, channel: Channel | None) -> tuple[list[Capabilities], list[Inventory]]:
        """What every rank can do, and what it holds."""
        self.engine.apply(self._journal.apply(self._journal.unfinished(), self._start.rank))
        ranks = [(self.capabilities, self._journal.inventory())]
        if channel:
            decode = msgspec.msgpack.Decoder(tuple[Capabilities, Inventory]).decode
            ranks = list(map(decode, channel.all_gather(msgspec.msgpack.encode(ranks[0]))))
        return [can for can, _ in ranks], [holds for _, holds in ranks]


class PoolingService(Service):
    def __init__(self, engine: EmbeddingEngine | RerankEngine, progress: Progress) -> None:
        self._engine = engine
        self._front = Reranker(engine) if isinstance(engine, RerankEngine) else Embeddings(engine)
        self._progress = progress

    def warm_up(self) -> None:
        self._front.warm_up()

    def follow(self, channel: Channel | None) -> NoReturn:
        raise ValueError("an embedding model or a reranker is never split")

    def lead(self, node: Node, channel: Channel | None) -> AnyLoop:
        executor = TaskExecutor(self._progress, self._engine.release_memory)
        scheduler = TaskScheduler(preempts=True)
        return Loop(node, self._progress, self._front.prepare, scheduler, executor, _MAX_WAITING)


class SpeechService(Service):
    def __init__(self, engine: SpeechEngine, progress: Progress) -> None:
        self._engine = engine
        self._progress = progress

    def warm_up(self) -> None:
        self._engine.warm_up()

    def follow(self, channel: Channel | None) -> NoReturn:
        raise ValueError("a speech model is never split")

    def lead(self, node: Node, channel: Channel | None) -> AnyLoop:
        engine = self._engine
        executor = TaskExecutor(self._progress, engine.release_memory)
        scheduler = TaskScheduler(preempts=True)  # Recordings take turns, a window each.
        loop = Loop(
            node, self._progress, engine.transcribe, scheduler, executor, _MAX_WAITING_FILES
        )
        engine.checkpoint, executor.poll = executor.checkpoint, loop.poll
        return loop


class DiffusionService(Service):
    def __init__(self, engine: DiffusionEngine, progress: Progress) -> None:
        self._engine = engine
        self._progress = progress

    def warm_up(self) -> None:
        self._engine.warm_up()

    def follow(self, channel: Channel | None) -> NoReturn:
        self._engine.follow()

    def lead(self, node: Node, channel: Channel | None) -> AnyLoop:
        executor = TaskExecutor(self._progress, self._engine.release_memory)
        self._engine.checkpoint = executor.checkpoint
        scheduler = TaskScheduler(preempts=False)  # The ranks store keys for one image at a time.

        def prepare(job: Job, _: Checkpoint) -> tuple[Output, Task]:
            return self._engine.prepare(job)

        loop = Loop(node, self._progress, prepare, scheduler, executor, _MAX_WAITING_FILES)
        executor.poll = loop.poll
        return loop


def service_of(start: Start, loaded: Loaded, progress: Progress) -> Service:
    if isinstance(loaded, tuple):
        return TextService(start, *loaded, progress)
    if isinstance(loaded, EmbeddingEngine | RerankEngine):
        return PoolingService(loaded, progress)
    if isinstance(loaded, SpeechEngine):
        return SpeechService(loaded, progress)
    return DiffusionService(loaded, progress)
