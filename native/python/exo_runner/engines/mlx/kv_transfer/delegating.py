"""Rank 0's side: the prompts that wait for another instance, and those that are read for one."""

import time
from collections.abc import Callable
from typing import Any

from exo_runner.protocol.heartbeat import Heartbeat
from exo_runner.protocol.messages import Need
from exo_runner.protocol.node import Node
from exo_runner.roster import Roster, capacity_of
from exo_runner.sequence import Sequence

from .errands import Adopt, Count, Errand, Expect, Export, transfer_of

# A shorter stretch is read here in about the time that it takes to send for it.
DELEGATE_ABOVE = 1000
# Counting makes the ranks meet, so it is not done in every step.
COUNT_SECONDS = 0.1


class Delegations:
    def __init__(
        self,
        node: Node,
        heartbeat: Heartbeat,
        roster: Roster,
        run: Callable[[Errand], list[Any]],
    ) -> None:
        """`run` has every rank do an errand, and returns their answers."""
        self._node = node
        self._heartbeat = heartbeat
        self._roster = roster
        self._run = run
        # Each with how many of its tokens have arrived on every rank.
        self._waiting: dict[Sequence, int] = {}
        self._counted_at = 0.0

    def offer(self, sequence: Sequence) -> None:
        """Have a sequence that has just been opened wait for its cache, if that is worthwhile."""
        job, end = sequence.job, len(sequence.tokens) - 1
        if not sequence.may_delegate or end - sequence.read <= DELEGATE_ABOVE:
            return
        sequence.may_delegate = False  # Once, or the parcels of two tries could mix.
        transfer = transfer_of(job.request, job.attempt)
        slots = self._run(
            Expect(sequence.number, transfer, sequence.read, end, capacity_of(sequence))
        )
        if None in slots:
            self._run(Adopt(sequence.number, 0))
            return
        sequence.away, self._waiting[sequence] = True, sequence.read
        self._node.report_need(
            Need(job.request, job.attempt, sequence.tokens, sequence.read, slots)
        )

    def review(self) -> None:
        """Let go of the sequences that have lost their place, and see how far the others are."""
        for sequence in [each for each in self._waiting if not each.away]:
            self._end(sequence, length=0)
        if not self._waiting or time.monotonic() - self._counted_at < COUNT_SECONDS:
            return
        self._counted_at, waiting = time.monotonic(), list(self._waiting)
        by_rank = self._run(Count([sequence.number for sequence in waiting]))
        for sequence, counts in zip(waiting, zip(*by_rank, strict=True), strict=True):
            if min(counts) > self._waiting[sequence]:
                self._waiting[sequence] = min(counts)
                self._heartbeat.advance()
                self._node.report_step([sequence.progress(arrived=min(counts))])
            if min(counts) == len(sequence.tokens) - 1:
                self._end(sequence, min(counts))

    def take_back(self, sequence: Sequence) -> None:
        """What has arrived is kept, unless the cache has state that comes only at the end."""
        if sequence.away:
            self._end(sequence, self._waiting[sequence] if self._roster.trimmable else 0)

    def _end(self, sequence: Sequence, length: int) -> None:
        del self._waiting[sequence]
        sequence.away = False
        self._node.report_need(Need(sequence.job.request, sequence.job.attempt))
        self._run(Adopt(sequence.number, length))
        if length > sequence.read:
            sequence.delegated, sequence.reserved = length - sequence.read, True
            self._roster.has_read(sequence, sequence.delegated)

    def deliver(self, sequence: Sequence) -> None:
        """Send what is new of a prompt that is read for another instance. Its last part ends it."""
        delivery = sequence.job.prompt.delivery
        if delivery is None:
            return
        start, last = max(sequence.delivered, delivery.start), sequence.unread == 1
        if sequence.read > start:
            transfer = transfer_of(delivery.request, delivery.attempt)
            recipients = [(rank.node, rank.slots) for rank in delivery.ranks]
            self._run(
                Export(
                    sequence.number,
                    transfer,
                    delivery.generation,
                    recipients,
                    start,
                    sequence.read,
                    last,
                )
            )
            sequence.delivered = sequence.read
        if last:
            self._node.report_step([sequence.read_ahead()])
            self._roster.remove(sequence)
