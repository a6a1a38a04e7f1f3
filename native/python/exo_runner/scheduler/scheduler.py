"""Continuous batching with chunked prefill, for a model in any number of stages."""

import functools
import itertools
from collections import deque
from collections.abc import Callable

from exo_runner.protocol import jobs
from exo_runner.protocol.engine import Capabilities, Result, Samples
from exo_runner.protocol.messages import Cancel, Command, Job, Load, Output, Phase, RemotePrefill
from exo_runner.protocol.ranks import PENDING, Step

from . import admission
from .batch import Batch
from .batch_sizing import BatchSizer
from .cache_manager import CacheManager
from .chunking import ChunkSizer
from .fair_queue import FairQueue
from .limits import MAX_DRAFTS, MAX_POSITIONS, Limits
from .memory import Memory
from .plugin import Plugin
from .sequence import Request, Sequence

_CHUNK_SECONDS = 1.0
# The host keeps a second copy of the logits of a chunk that is scored.
_SCORED_TOKENS = MAX_POSITIONS // 2


class Scheduler:
    """`schedule` assumes that the batches in flight succeed. `update` takes results in order."""

    def __init__(
        self,
        ranks: list[Capabilities],
        limits: Limits,
        clock: Callable[[], float],
        *,
        prefix_cache: bool,
        first_item: int = 0,
    ) -> None:
        trimmable = all(rank.trimmable for rank in ranks)
        self.cache = CacheManager(
            Memory(ranks, clock),
            trimmable=trimmable,
            prefix_cache=prefix_cache,
            first_item=first_item,
        )
        self.clock = clock
        self.plugins: list[Plugin] = []
        # For the node, in order.
        self.outbox: list[Output | RemotePrefill] = []
        self.waiting: list[Sequence] = []
        # Those that may hold a cache. One that is left out of a step keeps its KV.
        self.running: list[Sequence] = []

        self._limits = limits
        self._prefill_turns: FairQueue[Sequence] = FairQueue()
        self._decode_turns: FairQueue[Sequence] = FairQueue()
        self._chunks = ChunkSizer(limits.stages, latent=any(rank.padded for rank in ranks))
        self._batches = BatchSizer(limits.min_batch, limits.max_batch)
        self._in_flight: deque[Batch] = deque()
        self._ids, self._step_numbers = itertools.count(), itertools.count()
        # The tokens that may still be prefilled out of turn, before the next prompt has its turn.
        self._out_of_turn = 0
        self._prefilled_last = False
        self._phase = Phase.IDLE
        self._peak_bytes = 0

    def add(self, request: Request) -> None:
        self.waiting.append(Sequence(next(self._ids), request))

    def cancel(self, command: Job | Cancel) -> None:
        for sequence in self.running + self.waiting:
            if jobs.supersedes(command, sequence.job):
                self.finish(sequence)

    def handle(self, command: Command) -> None:
        if command.budget:
            self.cache.memory.allow(command.budget.bytes)
        for plugin in self.plugins:
            plugin.on_command(command)

    def finish(self, sequence: Sequence) -> None:
        if sequence in self.running:
            self._preempt(sequence)
        self.waiting.remove(sequence)
        sequence.finished = True

    def load(self) -> Load:
        """The prefix cache is not counted, since it gives way."""
        cache_use = self.cache.memory.thousandths(self.cache.cost(self.running))
        return Load(len(self.running), len(self.waiting), cache_use)

    def schedule(self) -> Batch | None:
        self._admit()
        batch = self._next_batch() or Batch()
        if not batch.sequences and self._in_flight:
            return None  # Cache operations can wait for a step that has to go round anyway.
        if len(batch.sequences) == 1 and (ahead := batch.sequences[0].ranks_ahead):
            batch.step.ahead, batch.step.position = ahead, batch.sequences[0].computed
        for plugin in self.plugins:
            plugin.before_step(batch)
        for sequence in batch.sequences if batch.drafts else []:
            self.cache.before_drafts(sequence)
        self.cache.evict(self.running)

        step, phase = batch.step, self._current_phase()
        step.operations = self.cache.take_operations()
        if not batch.sequences and not step.operations and phase == self._phase:
            return None
        step.number = next(self._step_numbers)
        step.phase = self._phase = phase
        step.sequences = [sequence.id for sequence in batch.sequences]
        for sequence, row in zip(batch.sequences, step.tokens, strict=True):
            sequence.pending += bool(step.samples) and not batch.scores
            if not batch.drafts:
                self.cache.advance(sequence, len(row))
        self._in_flight.append(batch)
        for plugin in self.plugins:
            plugin.after_step(batch)
        return batch

    def update(self, result: Result) -> None:
        batch, outputs = self._in_flight.popleft(), []
        if batch.chunk_end:
            [sequence], [chunk] = batch.sequences, batch.step.tokens
            self._chunks.observe(len(chunk), result.slowest_stage_seconds, batch.chunk_seconds)
            if sequence.allocated and not sequence.decoding:
                outputs.append(sequence.progress(batch.chunk_end))
        if result.samples and batch.scores:
            start = batch.chunk_end - batch.step.samples
            batch.sequences[0].request.score(start, result.samples.scores)
        elif result.samples:
            self._peak_bytes = result.samples.peak_bytes
            for row in range(len(batch.sequences)):
                outputs += self._take_tokens(batch, row, result.samples)
            if not batch.chunk_end:
                self._observe_decode(batch, result, len(outputs))
        for plugin in self.plugins:
            plugin.on_result(batch, result, outputs)
        self.outbox += outputs
        for sequence in batch.sequences:
            if sequence.request.ended and not sequence.finished:
                self.finish(sequence)

    def _observe_decode(self, batch: Batch, result: Result, tokens: int) -> None:
        # A pipeline's results come in bursts, but its slowest stage sets the pace of them all.
        stages, rows = self._limits.stages, len(batch.sequences)
        seconds = result.slowest_stage_seconds * stages if stages > 1 else result.seconds
        self._batches.observe(rows, batch.wanted_rows, max(tokens, rows), seconds)

    def _admit(self) -> None:
        # A batch that has shrunk preempts nobody: those beyond its share run to their end.
        most = max(self._limits.max_running(self._batches.settled), len(self.running))
        while decision := admission.decide(self.running, self.waiting, self.cache, most):
            for sequence in decision.preempted:
                self._preempt(sequence)
            if sequence_to_run := decision.admitted:
                self.waiting.remove(sequence_to_run)
                self.running.append(sequence_to_run)
                self._prefill_turns.add(sequence_to_run)
                self._decode_turns.add(sequence_to_run)
                for plugin in self.plugins:
                    plugin.on_admit(sequence_to_run)
            if too_long := decision.too_long:
                if too_long.pending:
                    return  # Its token in flight must be sent first.
                output = too_long.request.out_of_memory(
                    self.cache.memory.longest(len(too_long.tokens))
                )
                self.outbox.append(too_long.with_usage(output, self.clock(), self._peak_bytes))
                self.finish(too_long)

    def _preempt(self, sequence: Sequence) -> None:
        for queue in (self.running, self._prefill_turns, self._decode_turns):
            queue.remove(sequence)
        self.waiting.append(sequence)
        if sequence.allocated:
            for plugin in self.plugins:
                plugin.on_free(sequence)
            self.cache.free(sequence)

    def _next_batch(self) -> Batch | None:
        """Chunks and decode steps take turns, so that neither holds the other up for long."""
        batch = None
        if len(self._in_flight) < self._limits.stages:
            if self._prefilled_last:
                batch = self._decode() or self._prefill() or self._decode()
            else:
                batch = self._prefill() or self._decode()
        elif self._limits.stages > 1 and not any(each.decoding for each in self.running):
            # A spare chunk keeps uneven stages busy, but must not keep a first token out.
            batch = self._decode() or self._prefill()
        if batch:
            self._prefilled_last = bool(batch.chunk_end)
        return batch or self._run_ahead()

    def _can_decode(self, sequence: Sequence) -> bool:
        """Batch rows have one token. A lone sequence may also recompute its accepted drafts."""
        alone = sequence.decoding and len(self.running) == 1
        known = sequence.allocated and not sequence.pending and not sequence.blocked
        return known and sequence.uncomputed <= (MAX_DRAFTS + 1 if alone else 1)

    def _needs_prefill(self, sequence: Sequence) -> bool:
        return not (sequence.pending or sequence.blocked or self._can_decode(sequence))

    def _prefill(self) -> Batch | None:
        due = self._prefill_turns.first(
            len(self.running),
            lambda each: self._needs_prefill(each) and not self.cache.defer(each, self.running),
        )
        if not due:
            return None
        # The shortest get half of the tokens, so a long prompt neither holds them up nor starves.
        may_overtake = len(due) > 1 and self._out_of_turn > 0
        sequence = min(due, key=self.cache.work_left) if may_overtake else due[0]
        in_turn = sequence is due[0]
        if in_turn:
            self._prefill_turns.rotate_caller(sequence)
        if not sequence.allocated:
            self._allocate(sequence)
        batch = self._chunk(sequence) if self._needs_prefill(sequence) else None
        tokens = len(batch.step.tokens[0]) if batch else 0
        self._out_of_turn = max(tokens, 1) if in_turn else self._out_of_turn - max(tokens, 1)
        return batch

    def _allocate(self, sequence: Sequence) -> None:
        self.cache.allocate(sequence, functools.partial(self._align, sequence))
        if sequence.usage.started_at is None:  # Rates count from its first admission.
            sequence.usage.started_at, sequence.usage.cached = self.clock(), sequence.computed
        if sequence.uncomputed == 1:
            self.outbox.append(sequence.progress(sequence.computed))
        for plugin in self.plugins:
            plugin.on_allocate(sequence)

    def _chunk(self, sequence: Sequence) -> Batch | None:
        # A token that follows a chunk waits for it at every stage.
        awaited = any(each.decoding for each in self.running)
        seconds = _CHUNK_SECONDS / (self._limits.stages + 1) if awaited else _CHUNK_SECONDS
        if not all(plugin.before_chunk(sequence, seconds) for plugin in self.plugins):
            return None
        start = sequence.computed
        stops = [length for length in (*sequence.snapshots, *sequence.held) if length > start]
        total = len(sequence.tokens)
        alone = len(self.running) == 1 and not sequence.job.prompt.kv_destination
        if (unscored := sequence.request.unscored) is not None:
            stops.append(unscored if start < unscored else start + _SCORED_TOKENS)
        if alone and self._limits.mirrors_llama and unscored is None:
            end = min([self._chunks.end_as_llama(seconds, start, total), *stops])
        else:
            end = min(start + self._chunks.size(seconds, start), total - 1, *stops)
        end = self._align(
            sequence, min([end, *(p.limit_chunk(sequence, end) for p in self.plugins)])
        )
        self.cache.reserve(sequence)
        scores = unscored is not None and start >= unscored
        samples = end - start if scores else int(end == total)
        step = Step(tokens=[sequence.tokens[start:end]], samples=samples)
        return Batch([sequence], step, chunk_end=end, chunk_seconds=seconds, scores=scores)

    def _align(self, sequence: Sequence, length: int) -> int:
        return max((plugin.align(sequence, length) for plugin in self.plugins), default=length)

    def _decode(self) -> Batch | None:
        sequences = self._next_to_decode(self._can_decode)
        return self._decode_batch(sequences) if sequences else None

    def _run_ahead(self) -> Batch | None:
        """The next step of the oldest batch in flight, so that no device waits for the host.

        Only that batch is sampled before this one is submitted, so PENDING refers to no other.
        """
        if not self._limits.run_ahead or not 0 < len(self._in_flight) <= self._limits.stages:
            return None
        oldest = self._in_flight[0]
        going_on = {each for each in oldest.sequences if each.allocated}
        plain = oldest.step.samples == 1 and all(s.decoding and s.pending == 1 for s in going_on)
        if not plain or any(map(self._needs_prefill, self.running)):
            return None
        sequences = self._next_to_decode(
            lambda s: self._can_decode(s) or (s in going_on and s.request.tokens_left > 1)
        )
        if not sequences or any(plugin.needs_last_tokens(sequences) for plugin in self.plugins):
            return None
        batch = self._decode_batch(sequences)
        batch.runs_ahead = True
        return batch

    def _wanted_rows(self) -> int:
        """The sequences are spread over as many batches as there are stages to work on them."""
        decoding = sum(each.pending > 0 or self._can_decode(each) for each in self.running)
        return -(-decoding // self._limits.stages)

    def _next_to_decode(self, eligible: Callable[[Sequence], bool]) -> list[Sequence]:
        size = min(self._wanted_rows(), self._batches.size)
        due = self._decode_turns.first(len(self.running), eligible)
        due = [each for each in due if each.adapter == due[0].adapter]  # A step has one.
        if catching_up := next((each for each in due if each.ranks_ahead), None):
            return [catching_up]  # A rank computes all rows or none.
        # First tokens skip the queue, but take at most half of the rows.
        new = [each for each in due if each.usage.first_token_at is None][: size // 2]
        return [*new, *(each for each in due if each not in new)][:size]

    def _decode_batch(self, sequences: list[Sequence]) -> Batch:
        for sequence in sequences:
            sequence.steps_this_turn = (sequence.steps_this_turn + 1) % self._limits.quantum
            if not sequence.steps_this_turn:
                self._decode_turns.rotate(sequence)
        sequences = sorted(sequences, key=lambda each: each.id)  # Lets the engine reuse it.
        rows = [[PENDING] if s.pending else s.tokens[s.computed :] for s in sequences]
        return Batch(sequences, Step(tokens=rows, samples=1), wanted_rows=self._wanted_rows())

    def _take_tokens(self, batch: Batch, row: int, samples: Samples) -> list[Output]:
        """Appends the sampled token, and one more for each accepted draft token."""
        sequence, drafts, width = batch.sequences[row], batch.drafts_of(row), batch.step.samples
        sequence.pending -= 1
        if sequence.finished:
            return []
        outputs = []
        for place, draft in enumerate([*drafts, None], row * width):
            outputs.append(sequence.request.append(samples.tokens[place], samples.scores[place]))
            if sequence.request.ended or samples.tokens[place] != draft:
                break
        if sequence.verifying:
            self.cache.after_drafts(sequence, computed=width, right=len(outputs))
        sequence.decoding = sequence.allocated

        usage, now = sequence.usage, self.clock()
        usage.drafted += len(drafts)
        usage.accepted += len(outputs) - 1
        if usage.first_token_at is None:
            usage.first_token_at = now
        return [sequence.with_usage(output, now, samples.peak_bytes) for output in outputs]

    def _current_phase(self) -> Phase:
        # Until its first token is out, a prompt's last chunks may still be in the later stages.
        if any(not sequence.decoding for sequence in self.running):
            return Phase.PREFILLING
        return Phase.DECODING if self.running else Phase.IDLE
