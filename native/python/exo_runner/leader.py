"""Rank 0's loop: takes jobs in, decides what each step holds, and reports what came of it."""

import itertools
import time

import mlx.core as mx
import numpy as np

from .heartbeat import Heartbeat
from .language import Language
from .node import Node
from .pacing import ChunkSizer
from .plan import Plan
from .protocol import Cancel, Job, Order, Output, Phase
from .sequence import Sequence, failure
from .stage import Stage

_MAX_WAITING = 1024
# Tokenizing this much takes about a third of a second, for which every stream waits.
_INTAKE_CHARACTERS = 1 << 18


class Leader:
    def __init__(
        self, node: Node, heartbeat: Heartbeat, stage: Stage, language: Language, max_batch: int
    ) -> None:
        self._node = node
        self._heartbeat = heartbeat
        self._stage = stage
        self._language = language
        self._max_batch = max_batch
        self._chunks = ChunkSizer()
        # Ranks know a sequence by a number. Both tables are in order of arrival.
        self._numbers = itertools.count()
        self._waiting: dict[int, Sequence] = {}
        self._running: dict[int, Sequence] = {}
        # Those that have ended since the last plan, and whose caches the ranks still hold.
        self._ended: list[int] = []

    def step(self) -> None:
        """One chunk of the oldest unread prompt, then a token for each sequence that is ready."""
        if not self._waiting and not self._running:
            self._run([], [])
            self._obey(self._node.next_order())
        self._take_orders()
        self._admit()
        self._prefill()
        self._decode()

    def _take_orders(self) -> None:
        """Those that have come, except that a burst of long prompts is spread over steps."""
        characters = 0
        for order in self._node.pending_orders():
            self._obey(order)
            if isinstance(order, Job):
                characters += sum(len(message["content"]) for message in order.prompt.messages)
            if characters >= _INTAKE_CHARACTERS:
                return

    def _obey(self, order: Order) -> None:
        if not isinstance(order, Job | Cancel):
            raise ValueError("a runner starts only once")
        # A new attempt ends the earlier ones, just as a cancellation does.
        for number, sequence in (self._waiting | self._running).items():
            if sequence.job.request == order.request and sequence.job.attempt <= order.attempt:
                self._end(number)
        if isinstance(order, Job):
            self._node.report_step([self._accept(order)])

    def _accept(self, job: Job) -> Output:
        self._heartbeat.phase = Phase.PREFILLING  # Tokenizing a huge prompt is no stalled decode.
        try:
            if len(self._waiting) >= _MAX_WAITING:
                raise OverflowError(f"{_MAX_WAITING} requests are waiting for this instance")
            sequence = Sequence(job, self._language)
        except Exception as error:
            return Output(job.request, job.attempt, len(job.replay), finish=failure(error))
        output = sequence.accepted()
        if output.finish is None:
            self._waiting[next(self._numbers)] = sequence
        return output

    def _admit(self) -> None:
        for number in list(self._waiting)[: self._max_batch - len(self._running)]:
            self._running[number] = self._waiting.pop(number)
            self._running[number].begin()

    def _prefill(self) -> None:
        unread = [number for number, sequence in self._running.items() if sequence.prefilling]
        if not unread:
            return
        sequence = self._running[unread[0]]
        chunk = sequence.next_chunk(self._chunks.size)
        began = time.monotonic()
        self._run(unread[:1], [chunk])
        self._chunks.observe(len(chunk), time.monotonic() - began)
        self._node.report_step([sequence.chunk_done(len(chunk))])

    def _decode(self) -> None:
        ready = {n: sequence for n, sequence in self._running.items() if not sequence.prefilling}
        if not ready:
            return
        logits = self._run(list(ready), [s.tokens[-1:] for s in ready.values()], sample=True)
        assert logits is not None
        outputs = []
        rows = np.array(logits.astype(mx.float32))
        for (number, sequence), row in zip(ready.items(), rows, strict=True):
            try:
                output = sequence.advance(row)
            except Exception as error:
                output = sequence.failed(error)
            if output.finish:
                self._end(number)
            outputs.append(output)
        self._node.report_step(outputs)

    def _end(self, number: int) -> None:
        if self._waiting.pop(number, None) is None:
            del self._running[number]
            self._ended.append(number)

    def _run(
        self, sequences: list[int], tokens: list[list[int]], *, sample: bool = False
    ) -> mx.array | None:
        drop, self._ended = self._ended, []
        return self._stage.run(Plan(self._phase(), drop, sequences, tokens, sample))

    def _phase(self) -> Phase:
        # Until its first token is out, a prompt's last chunks may still be in the later stages.
        if any(not sequence.answering for sequence in self._running.values()):
            return Phase.PREFILLING
        return Phase.DECODING if self._running else Phase.IDLE
