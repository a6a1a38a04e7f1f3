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
from .protocol import Budget, Cancel, Job, Order, Output, Phase
from .roster import Roster
from .sampling import Scores
from .sequence import Sequence, failure
from .speculation import MOST_GUESSES, Speculator
from .stage import Stage

_MAX_WAITING = 1024
# Tokenizing this much takes about a third of a second, for which every stream waits.
_INTAKE_CHARACTERS = 1 << 18
_CHUNK_SECONDS = 1.0
_MEMORY_POLL_SECONDS = 0.1


class Leader:
    def __init__(
        self,
        node: Node,
        heartbeat: Heartbeat,
        stage: Stage,
        language: Language,
        roster: Roster,
        speculator: Speculator | None,
        chunks: ChunkSizer,
        stages: int,
    ) -> None:
        """A chunk passes through so many `stages`, one after the other."""
        self._node = node
        self._heartbeat = heartbeat
        self._stage = stage
        self._language = language
        self._roster = roster
        self._speculator = speculator
        self._stages = stages
        self._chunks = chunks
        self._numbers = itertools.count()
        self._oldest_turn = itertools.cycle([True, False])

    def step(self) -> None:
        """One chunk of a prompt, then a token or more for each sequence that is ready."""
        if not self._roster.waiting and not self._roster.running:
            self._rest()
            self._obey(self._node.next_order())
        self._take_orders()
        for sequence in self._roster.rebalance():
            longest = self._roster.memory.longest(below=len(sequence.tokens))
            self._node.report_step([sequence.outgrew(longest)])
        if self._roster.waiting and not self._roster.running:
            self._rest()
            time.sleep(_MEMORY_POLL_SECONDS)
        self._prefill()
        self._decode()

    def _rest(self) -> None:
        if self._speculator:
            self._speculator.rest()
        self._run([], [])

    def _take_orders(self) -> None:
        """Those that have come, except that a burst of long prompts is spread over steps."""
        characters = 0
        for order in self._node.pending_orders():
            self._obey(order)
            if isinstance(order, Job):
                characters += sum(len(message.content) for message in order.prompt.messages)
            if characters >= _INTAKE_CHARACTERS:
                return

    def _obey(self, order: Order) -> None:
        if isinstance(order, Budget):
            self._roster.memory.allow(order.bytes)
            return
        if not isinstance(order, Job | Cancel):
            raise ValueError("a runner starts only once")
        # A new attempt ends the earlier ones, just as a cancellation does.
        for sequence in self._roster.running + self._roster.waiting:
            if sequence.job.request == order.request and sequence.job.attempt <= order.attempt:
                self._roster.remove(sequence)
        if isinstance(order, Job):
            self._node.report_step([self._accept(order)])

    def _accept(self, job: Job) -> Output:
        self._heartbeat.phase = Phase.PREFILLING  # Tokenizing a huge prompt is no stalled decode.
        try:
            if len(self._roster.waiting) >= _MAX_WAITING:
                raise OverflowError(f"{_MAX_WAITING} requests are waiting for this instance")
            sequence = Sequence(next(self._numbers), job, self._language)
        except Exception as error:
            return Output(job.request, job.attempt, len(job.replay), finish=failure(error))
        output = sequence.accepted()
        if output.finish is None:
            self._roster.waiting.append(sequence)
        return output

    def _ready(self, sequence: Sequence) -> bool:
        """Rows of a batch read one token each. Alone, a sequence can reread its right guesses."""
        alone = sequence.answering and len(self._roster.running) == 1
        return sequence.opened and sequence.unread <= (MOST_GUESSES + 1 if alone else 1)

    def _prefill(self) -> None:
        roster = self._roster
        unread = [sequence for sequence in roster.running if not self._ready(sequence)]
        awaited = len(unread) < len(roster.running)
        unread = [sequence for sequence in unread if not roster.defer(sequence)]
        if not unread:
            return
        # In turns, so that a long prompt neither holds up short ones nor starves behind them.
        oldest = len(unread) == 1 or next(self._oldest_turn)
        sequence = unread[0] if oldest else min(unread, key=roster.work_left)
        if not sequence.opened:
            roster.open(sequence)
        elif roster.reserve(sequence):
            self._run([], [])
            return

        # A token that follows a chunk waits for it at every stage.
        allowed = _CHUNK_SECONDS / (self._stages + 1) if awaited else _CHUNK_SECONDS
        if chunk := sequence.next_chunk(self._chunks.size(allowed, sequence.read)):
            self._run([], [])  # Copying caches says nothing of how long a chunk takes.
            began = time.monotonic()
            self._run([sequence], [chunk])
            self._chunks.observe(len(chunk), time.monotonic() - began, allowed)
            roster.has_read(sequence, len(chunk))
        self._node.report_step([sequence.progress()])

    def _decode(self) -> None:
        ready = [sequence for sequence in self._roster.running if self._ready(sequence)]
        if len(ready) == 1 and ready[0].unread == 1 and self._speculator:
            outputs = self._speculate(self._speculator, ready[0])
        elif ready:
            outputs = self._advance(ready)
        else:
            return
        self._node.report_step(outputs)
        for sequence in ready:
            if sequence.ended:
                self._roster.remove(sequence)

    def _advance(self, sequences: list[Sequence]) -> list[Output]:
        unread = [sequence.tokens[sequence.read :] for sequence in sequences]
        outputs = []
        for sequence, logits in zip(sequences, self._logits(sequences, unread, 1), strict=True):
            self._roster.has_read(sequence, sequence.unread)
            outputs.append(sequence.advance(logits[0]))
        return outputs

    def _speculate(self, speculator: Speculator, sequence: Sequence) -> list[Output]:
        guesses = speculator.guess(sequence)
        # Any other step may have to wait behind a chunk, which says nothing of its cost.
        undisturbed = sequence.answering and len(self._roster.running) == 1
        began = time.monotonic()
        if guesses:
            self._roster.before_guesses(sequence)
            row = sequence.tokens[-1:] + guesses
            outputs = sequence.verify(guesses, self._logits([sequence], [row], len(row))[0])
            self._roster.after_guesses(sequence, read=len(row), right=len(outputs))
        else:
            outputs = self._advance([sequence])
        if undisturbed:
            speculator.observe(len(guesses), len(outputs) - 1, time.monotonic() - began)
        return outputs

    def _logits(self, sequences: list[Sequence], tokens: list[list[int]], samples: int) -> Scores:
        logits = self._run(sequences, tokens, samples)
        assert logits is not None
        return np.array(logits.astype(mx.float32))

    def _run(
        self, sequences: list[Sequence], tokens: list[list[int]], samples: int = 0
    ) -> mx.array | None:
        numbers = [sequence.number for sequence in sequences]
        changes = self._roster.take_changes()
        return self._stage.run(Plan(self._phase(), changes, numbers, tokens, samples))

    def _phase(self) -> Phase:
        # Until its first token is out, a prompt's last chunks may still be in the later stages.
        if any(not sequence.answering for sequence in self._roster.running):
            return Phase.PREFILLING
        return Phase.DECODING if self._roster.running else Phase.IDLE
