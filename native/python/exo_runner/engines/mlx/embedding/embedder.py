"""The loop of a runner that holds an embedding model."""

from collections import deque
from dataclasses import dataclass, field

import mlx.core as mx

from exo_runner.engines.mlx import heap
from exo_runner.protocol import jobs
from exo_runner.protocol.heartbeat import Heartbeat
from exo_runner.protocol.messages import (
    Cancel,
    Finish,
    Job,
    Load,
    Order,
    Output,
    Phase,
    Prefill,
    RejectedError,
)
from exo_runner.protocol.node import Node

from .model import EmbeddingModel

# A step takes texts until it has so many tokens, which bounds its memory.
_STEP_TOKENS = 256


@dataclass
class _Work:
    job: Job
    texts: list[list[int]]
    vectors: list[bytes] = field(default_factory=list)

    def next_texts(self) -> list[list[int]]:
        taken: list[list[int]] = []
        for text in self.texts[len(self.vectors) :]:
            if sum(map(len, taken)) < _STEP_TOKENS:
                taken.append(text)
        return taken

    def output(self) -> Output:
        job, total = self.job, sum(map(len, self.texts))
        if len(self.vectors) == len(self.texts):
            return jobs.ending(job, Finish("stop", prompt_tokens=total, embeddings=self.vectors))
        done = sum(map(len, self.texts[: len(self.vectors)]))
        return Output(job.request, job.attempt, 0, prefill=Prefill(done, total))


class Embedder:
    """Jobs take steps in turns, so that a query does not wait for a whole corpus."""

    def __init__(self, node: Node, heartbeat: Heartbeat, model: EmbeddingModel) -> None:
        self._node = node
        self._heartbeat = heartbeat
        self._model = model
        self._queue: deque[_Work] = deque()

    def step(self) -> None:
        if not self._queue:
            self._heartbeat.phase = Phase.IDLE
            self._node.report_load(Load())
            mx.clear_cache()
            heap.trim()
            self._obey(self._node.next_order())
        for order in jobs.while_time_remains(self._node.pending_orders()):
            self._obey(order)
        if self._queue:
            self._node.report_load(Load(running=len(self._queue)))
            self._node.report_step([self._advance(self._queue.popleft())])

    def _obey(self, order: Order) -> None:
        if not isinstance(order, Job | Cancel):
            return  # With no cache, there is nothing to budget.
        self._queue = deque(work for work in self._queue if not jobs.supersedes(order, work.job))
        if isinstance(order, Job):
            try:
                output = self._accept(order)
            except Exception as error:
                output = jobs.ending(order, jobs.failure(error))
            self._node.report_step([output])

    def _accept(self, job: Job) -> Output:
        prompt = job.prompt
        if prompt.task == "load":
            return jobs.ending(job, Finish("stop"))
        if prompt.task != "embed":
            raise RejectedError("model", "this model makes embeddings, and cannot generate text")
        if not prompt.texts:
            raise RejectedError("input", "there is no text to embed")
        if len(self._queue) >= jobs.MAX_WAITING:
            return jobs.ending(job, jobs.overloaded())
        self._heartbeat.phase = Phase.PREFILLING
        work = _Work(job, [])
        for text in prompt.texts:
            work.texts.append(self._model.tokens(text, truncate=prompt.truncate))
            self._heartbeat.advance()
        self._queue.append(work)
        return work.output()

    def _advance(self, work: _Work) -> Output:
        try:
            work.vectors += self._model.embed(work.next_texts())
        except FloatingPointError as error:
            return jobs.ending(work.job, jobs.failure(error))
        output = work.output()
        if output.finish is None:
            self._queue.append(work)
        return output
