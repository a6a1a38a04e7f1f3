"""Remote prefill: importing KV from a linked instance, and exporting KV to one."""

from exo_runner.protocol.engine import Result
from exo_runner.protocol.kv import (
    Arrived,
    BeginImport,
    EndImport,
    Export,
    Exported,
    PollImport,
    Slots,
)
from exo_runner.protocol.messages import Command, Finish, Output, Prompt, RemotePrefill

from .batch import Batch
from .cache_manager import capacity_of
from .plugin import Plugin
from .scheduler import Scheduler
from .sequence import Sequence

# Fewer tokens are about as fast to prefill locally as remotely.
REMOTE_ABOVE = 1000
# Polling also writes the received chunks into the caches, so it is not done every step.
_COUNT_SECONDS = 0.1


class KVImport(Plugin):
    """Blocks a long prompt while its KV is transferred from the prefill instance."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._cache = scheduler.cache
        # Each with how many of its tokens have arrived on every rank.
        self._waiting: dict[Sequence, int] = {}
        self._counted_at = 0.0

    def on_allocate(self, sequence: Sequence) -> None:
        job, end = sequence.job, len(sequence.tokens) - 1
        # Only once, or the chunks of two tries could mix.
        may = (
            job.may_prefill_remotely
            and not sequence.blocked
            and not sequence.request.images
            and not sequence.request.adapter
            and sequence.request.unscored is None
            and not sequence.usage.asked_remote
            and not sequence.ranks_ahead
        )
        if may and end - sequence.computed > REMOTE_ABOVE:
            transfer = _transfer(job.request, job.attempt)
            expect = BeginImport(
                sequence.id, transfer, sequence.computed, end, capacity_of(sequence)
            )
            self._cache.operations.append(expect)
            sequence.blocked = sequence.usage.asked_remote = True
            self._waiting[sequence] = sequence.computed
            if sequence.request.trace:
                sequence.request.trace.began_remote_prefill()

    def on_free(self, sequence: Sequence) -> None:
        if sequence in self._waiting:
            self._end(sequence, 0)

    def on_command(self, command: Command) -> None:
        """What has arrived is kept, unless the cache has state that comes only at the end."""
        named = command.cancel_remote_prefill and (
            command.cancel_remote_prefill.request,
            command.cancel_remote_prefill.attempt,
        )
        for sequence, arrived in list(self._waiting.items()):
            if (sequence.job.request, sequence.job.attempt) == named:
                self._end(sequence, arrived if self._cache.trimmable else 0)

    def before_step(self, batch: Batch) -> None:
        if self._waiting and self._scheduler.clock() - self._counted_at >= _COUNT_SECONDS:
            self._counted_at = self._scheduler.clock()
            self._cache.operations.append(PollImport([sequence.id for sequence in self._waiting]))

    def on_result(self, batch: Batch, result: Result, outputs: list[Output]) -> None:
        by_rank = ([r for r in own if isinstance(r, Slots | Arrived)] for own in result.replies)
        for replies in zip(*by_rank, strict=True):
            sequence = next((s for s in self._waiting if s.id == replies[0].sequence), None)
            if sequence and (slots := [r.slots for r in replies if isinstance(r, Slots)]):
                self._ask(sequence, slots)
            if sequence and (lengths := [r.length for r in replies if isinstance(r, Arrived)]):
                self._count(sequence, min(lengths))

    def _ask(self, sequence: Sequence, slots: list[list[int] | None]) -> None:
        job, known = sequence.job, [each for each in slots if each is not None]
        if len(known) < len(slots):
            self._end(sequence, 0)
            return
        remote_prefill = RemotePrefill(
            job.request, job.attempt, sequence.tokens.copy(), sequence.computed, known
        )
        self._scheduler.outbox.append(remote_prefill)

    def _count(self, sequence: Sequence, arrived: int) -> None:
        if arrived > self._waiting[sequence]:
            self._waiting[sequence] = arrived
            self._scheduler.outbox.append(sequence.progress(arrived))
        if arrived == len(sequence.tokens) - 1:
            self._end(sequence, arrived)

    def _end(self, sequence: Sequence, length: int) -> None:
        del self._waiting[sequence]
        sequence.blocked = False
        if sequence.request.trace:
            sequence.request.trace.ended_remote_prefill()
        self._scheduler.outbox.append(RemotePrefill(sequence.job.request, sequence.job.attempt))
        self._cache.operations.append(EndImport(sequence.id, length))
        if length > sequence.computed:
            sequence.usage.remote, sequence.reserved = length - sequence.computed, True
            self._cache.advance(sequence, sequence.usage.remote)


class KVExport(Plugin):
    """On the prefill instance: streams a job's KV as it is computed, and then ends the job."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def on_allocate(self, sequence: Sequence) -> None:
        self._send(sequence, sequence.job.prompt)

    def after_step(self, batch: Batch) -> None:
        for sequence in batch.sequences:
            self._send(sequence, sequence.job.prompt)

    def on_result(self, batch: Batch, result: Result, outputs: list[Output]) -> None:
        exported = {reply.sequence for reply in result.replies[0] if isinstance(reply, Exported)}
        for sequence in self._scheduler.running + self._scheduler.waiting if exported else []:
            if sequence.id in exported:
                finish = Finish("stop", prompt_tokens=sequence.request.prompt_length)
                outputs.append(sequence.ending(finish))
                self._scheduler.finish(sequence)

    def _send(self, sequence: Sequence, prompt: Prompt) -> None:
        if not (to := prompt.kv_destination) or sequence.blocked:
            return
        start, last = max(sequence.usage.exported, to.start), sequence.uncomputed == 1
        if sequence.computed > start or last:
            transfer, end = _transfer(to.request, to.attempt), sequence.computed
            export = Export(sequence.id, transfer, to.generation, to.ranks, start, end, last)
            self._scheduler.cache.operations.append(export)
            sequence.usage.exported = end
        sequence.blocked = last  # It is never to decode.


def _transfer(request: str, attempt: int) -> str:
    return f"{request}/{attempt}"
