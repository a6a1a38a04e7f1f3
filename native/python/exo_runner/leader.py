"""Rank 0's loop: obeys the node, decides what each step holds, and reports what came of it."""

import itertools
import time
from dataclasses import replace
from typing import Any

import mlx.core as mx
import numpy as np

from .engines.mlx.kv_transfer.delegating import COUNT_SECONDS, Delegations
from .engines.mlx.kv_transfer.errands import Errand
from .engines.mlx.vision.overlay import Overlay
from .engines.mlx.vision.sight import Sight
from .frontend.sampling import Scores
from .intake import Intake
from .plan import Plan
from .protocol import jobs
from .protocol.heartbeat import Heartbeat
from .protocol.messages import Budget, Cancel, Job, Order, Output, Phase, TakeBack
from .protocol.node import Node
from .roster import Roster
from .scheduler.chunking import ChunkSizer
from .scheduler.speculation import MOST_GUESSES, Speculator
from .sequence import Sequence
from .stage import Stage

_CHUNK_SECONDS = 1.0
_MEMORY_POLL_SECONDS = 0.1


class Leader:
    def __init__(
        self,
        node: Node,
        heartbeat: Heartbeat,
        stage: Stage,
        intake: Intake,
        roster: Roster,
        speculator: Speculator | None,
        chunks: ChunkSizer,
        stages: int,
    ) -> None:
        """A chunk passes through so many `stages`, one after the other."""
        self._node = node
        self._heartbeat = heartbeat
        self._stage = stage
        self._intake = intake
        self._roster = roster
        self._speculator = speculator
        self._stages = stages
        self._chunks = chunks
        self._delegations = Delegations(node, heartbeat, roster, self._run_errand)
        self._oldest_turn = itertools.cycle([True, False])

    def step(self) -> None:
        """One chunk of a prompt, then a token or more for each sequence that is ready."""
        if not self._roster.waiting and not self._roster.running and not self._intake.busy:
            self._node.report_load(self._roster.load())
            self._rest()
            self._obey(self._node.next_order())
        for order in jobs.while_time_remains(self._node.pending_orders()):
            self._obey(order)
        if self._intake.busy:
            self._run([], [])  # All ranks are to know that this is no idleness.
            self._intake.size_images()
        for sequence in self._roster.rebalance():
            longest = self._roster.memory.longest(below=len(sequence.tokens))
            self._node.report_step([sequence.outgrew(longest)])
        self._delegations.review()
        self._node.report_load(self._roster.load())
        if self._roster.waiting and not self._roster.running:
            self._rest()
            time.sleep(_MEMORY_POLL_SECONDS)
        prefilled, decoded = self._prefill(), self._decode()
        if not prefilled and not decoded and any(each.away for each in self._roster.running):
            self._run([], [])
            time.sleep(COUNT_SECONDS / 2)

    def _rest(self) -> None:
        if self._speculator:
            self._speculator.rest()
        self._run([], [])

    def _obey(self, order: Order) -> None:
        if isinstance(order, Budget):
            self._roster.memory.allow(order.bytes)
            return
        if isinstance(order, TakeBack):
            for sequence in self._roster.running:
                if (sequence.job.request, sequence.job.attempt) == (order.request, order.attempt):
                    self._delegations.take_back(sequence)
            return
        if not isinstance(order, Job | Cancel):
            raise ValueError("a runner starts only once")
        for sequence in self._roster.running + self._roster.waiting:
            if jobs.supersedes(order, sequence.job):
                self._roster.remove(sequence)
        self._intake.drop_superseded(order)
        if isinstance(order, Job):
            self._intake.offer(order)

    def _ready(self, sequence: Sequence) -> bool:
        """Rows of a batch read one token each. Alone, a sequence can reread its right guesses."""
        alone = sequence.answering and len(self._roster.running) == 1
        return sequence.opened and sequence.unread <= (MOST_GUESSES + 1 if alone else 1)

    def _prefill(self) -> bool:
        """Returns whether there was anything to read."""
        roster = self._roster
        unread = [sequence for sequence in roster.running if not self._ready(sequence)]
        awaited = len(unread) < len(roster.running)
        unread = [each for each in unread if not each.away and not roster.defer(each)]
        if not unread:
            return False
        # In turns, so that a long prompt neither holds up short ones nor starves behind them.
        oldest = len(unread) == 1 or next(self._oldest_turn)
        sequence = unread[0] if oldest else min(unread, key=roster.work_left)
        if not sequence.opened:
            roster.open(sequence)
            self._delegations.offer(sequence)
            if sequence.away:
                return True
        elif roster.reserve(sequence):
            self._run([], [])
            return True

        # A token that follows a chunk waits for it at every stage.
        allowed = _CHUNK_SECONDS / (self._stages + 1) if awaited else _CHUNK_SECONDS
        if sequence.sight and not self._look(sequence, sequence.sight, allowed):
            return True
        if chunk := sequence.next_chunk(self._chunks.size(allowed, sequence.read)):
            self._run([], [])  # Copying caches says nothing of how long a chunk takes.
            began = time.monotonic()
            overlay = sequence.sight.overlay(sequence.read, len(chunk)) if sequence.sight else None
            self._run([sequence], [chunk], overlay=overlay)
            self._chunks.observe(len(chunk), time.monotonic() - began, allowed)
            roster.has_read(sequence, len(chunk))
        self._node.report_step([sequence.progress()])
        self._delegations.deliver(sequence)
        return True

    def _look(self, sequence: Sequence, sight: Sight, seconds: float) -> bool:
        """Returns whether the sequence has the features that its next chunk needs."""
        self._run([], [])  # All ranks are to know that this is no idleness.
        try:
            return sight.look(sequence.read, seconds)
        except Exception as error:
            self._node.report_step([sequence.failed(error)])
            self._roster.remove(sequence)
            return False

    def _decode(self) -> bool:
        """Returns whether any sequence was ready."""
        ready = [sequence for sequence in self._roster.running if self._ready(sequence)]
        if len(ready) == 1 and ready[0].unread == 1 and self._speculator:
            outputs = self._speculate(self._speculator, ready[0])
        elif ready:
            outputs = self._advance(ready)
        else:
            return False
        if any(sequence.trace for sequence in ready):
            self._attach_traces(ready, outputs)
        self._node.report_step(outputs)
        for sequence in ready:
            if sequence.ended:
                self._roster.remove(sequence)
        return True

    def _attach_traces(self, ready: list[Sequence], outputs: list[Output]) -> None:
        """The last outputs are one for each sequence. Any before them are of right guesses."""
        self._stage.timeline.lap("sample", "compute")
        due = {
            place: sequence.trace
            for place, sequence in enumerate(ready, len(outputs) - len(ready))
            if sequence.trace and sequence.trace.is_due(outputs[place])
        }
        if not due:
            return
        traces = {each.number: each.trace for each in self._roster.running + self._roster.waiting}
        for rank, laps in enumerate(self._stage.collect()):
            for lap in laps:
                for trace in filter(None, map(traces.get, lap.sequences)):
                    trace.add(rank, lap)
        for place, trace in due.items():
            outputs[place] = trace.attach(outputs[place])

    def _advance(self, sequences: list[Sequence]) -> list[Output]:
        unread = [sequence.tokens[sequence.read :] for sequence in sequences]
        outputs = []
        for sequence, logits in zip(sequences, self._logits(sequences, unread, 1), strict=True):
            self._roster.has_read(sequence, sequence.unread)
            outputs.append(sequence.advance(logits[0]))
        return outputs

    def _speculate(self, speculator: Speculator, sequence: Sequence) -> list[Output]:
        self._stage.timeline.begin(_traced([sequence]), "decode")
        guesses = speculator.guess(sequence)
        if guesses:
            self._stage.timeline.lap("guess", "compute")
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
        self,
        sequences: list[Sequence],
        tokens: list[list[int]],
        samples: int = 0,
        overlay: Overlay | None = None,
    ) -> mx.array | None:
        numbers = [sequence.number for sequence in sequences]
        changes = self._roster.take_changes()
        plan = Plan(self._phase(), changes, numbers, tokens, samples, _traced(sequences))
        if any(sequence.sight for sequence in sequences):
            shifts = [sequence.shift for sequence in sequences]
            plan = replace(plan, overlay=overlay, shifts=shifts if any(shifts) else [])
        return self._stage.run(plan)

    def _run_errand(self, errand: Errand) -> list[Any]:
        self._run([], [])  # The caches have to be as the roster has them.
        return self._stage.run_errand(errand)

    def _phase(self) -> Phase:
        # Until its first token is out, a prompt's last chunks may still be in the later stages.
        if self._intake.busy or any(not sequence.answering for sequence in self._roster.running):
            return Phase.PREFILLING
        return Phase.DECODING if self._roster.running else Phase.IDLE


def _traced(sequences: list[Sequence]) -> list[int]:
    return [each.number for each in sequences if each.trace and each.trace.has_room]
