"""The prefix cache on disk: which blocks of a long prompt are stored, and when they are loaded.

Every rank keeps its own share of a block, under a digest of the salt and of all tokens up to the
block's end. So rank 0 needs no index: it asks the ranks what they have. If the model is split
differently by now, they pass each other the layers that have moved.
"""

import hashlib
import itertools
from array import array
from collections import deque
from dataclasses import dataclass, field

from exo_runner.protocol.engine import Result
from exo_runner.protocol.kv import (
    BlockChunk,
    EndImport,
    FindBlocks,
    Found,
    LoadBlocks,
    Loaded,
    Source,
    StoreBlock,
)
from exo_runner.protocol.messages import Output

from .batch import Batch
from .cache_manager import OPENING_TOKENS, capacity_of
from .plugin import Plugin
from .scheduler import Scheduler
from .sequence import Sequence

# Blocks begin at multiples of the first number. A prompt's last ends at a multiple of the second.
BLOCK_TOKENS, _END_TOKENS = 256, 32
# A shorter prompt is not worth the disk's wear.
SHORTEST = 1024
# Loading a token is at least this many times as fast as computing it.
_LOAD_SPEEDUP = 16
# Other streams wait for what one step stores or loads.
_STEP_BYTES = 64 << 20


@dataclass(frozen=True)
class _Block:
    name: bytes
    start: int
    end: int
    # Whether it has the windows and recurrences as they are at its end.
    state: bool


@dataclass
class _Plan:
    # The whole blocks of the prompt, and every block with which a stored prefix may end.
    whole: list[_Block]
    endings: list[_Block]
    unstored: deque[_Block] = field(default_factory=deque)
    # The prefix to load, where its blocks are, how many have been asked for, and so have to come.
    loading: list[_Block] = field(default_factory=list)
    sources: dict[_Block, list[Source]] = field(default_factory=dict)
    asked: int = 0
    due: int = 0

    def up_to(self, last: _Block) -> list[_Block]:
        return [*self.whole[: last.start // BLOCK_TOKENS], last]


class DiskCache(Plugin):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._cache = scheduler.cache
        self._plans: dict[Sequence, _Plan] = {}
        block_bytes = sum(self._cache.memory.span(BLOCK_TOKENS))
        self._blocks_per_step = max(_STEP_BYTES // max(block_bytes, 1), 1)

    def on_admit(self, sequence: Sequence) -> None:
        """Only once: after a preemption its KV is in memory, or there is too little memory."""
        request = sequence.request
        # An image may not be cut, and the next turn renders the answer's opening differently.
        first_image = min((image.start for image in request.images), default=len(sequence.tokens))
        length = min(first_image, len(sequence.tokens) - OPENING_TOKENS)
        plain = request.unscored is None and not sequence.job.prompt.kv_destination
        is_new = sequence.usage.started_at is None and sequence not in self._plans
        if is_new and plain and length >= SHORTEST and self._cache.shares(sequence):
            plan = self._plans[sequence] = self._plan(sequence, length)
            names = [block.name for block in self._wanted(plan)]
            self._cache.operations.append(FindBlocks(sequence.id, names))
            sequence.blocked = True

    def on_allocate(self, sequence: Sequence) -> None:
        if (plan := self._plans.get(sequence)) and plan.loading:
            sequence.starts_empty, sequence.blocked = False, True
            self._load_more(sequence, plan, [])

    def on_free(self, sequence: Sequence) -> None:
        if (plan := self._plans.pop(sequence, None)) and plan.loading:
            sequence.blocked = False
            self._cache.operations.append(EndImport(sequence.id, 0))
        elif plan:
            self._store(sequence, plan)

    def limit_chunk(self, sequence: Sequence, end: int) -> int:
        plan = self._plans.get(sequence)
        last = plan.unstored[-1] if plan and plan.unstored else None
        return min(end, last.end) if last and last.state and sequence.computed < last.end else end

    def after_step(self, batch: Batch) -> None:
        for sequence in batch.sequences:
            if plan := self._plans.get(sequence):
                self._store(sequence, plan)

    def on_result(self, batch: Batch, result: Result, outputs: list[Output]) -> None:
        self._plans = {each: plan for each, plan in self._plans.items() if not each.finished}
        for sequence, plan in self._plans.items():
            replies = [
                reply
                for reply in itertools.chain(*result.replies)
                if isinstance(reply, Found | Loaded) and reply.sequence == sequence.id
            ]
            if found := [reply for reply in replies if isinstance(reply, Found)]:
                self._decide(sequence, plan, found)
            if plan.loading and (loaded := [each for each in replies if isinstance(each, Loaded)]):
                self._count(sequence, plan, loaded)

    def _plan(self, sequence: Sequence, length: int) -> _Plan:
        plan, keys, stateful = _Plan([], []), sequence.keys, not self._cache.trimmable
        digest = hashlib.sha256(hashlib.sha256(self._cache.salt(sequence).encode()).digest())
        for end in range(_END_TOKENS, length + 1, _END_TOKENS):
            digest.update(array("q", keys[end - _END_TOKENS : end]))
            name, start = digest.digest(), (end - 1) // BLOCK_TOKENS * BLOCK_TOKENS
            plan.endings.append(_Block(name + b"state" * stateful, start, end, stateful))
            if end % BLOCK_TOKENS == 0:
                plan.whole.append(_Block(name, start, end, state=False))
        return plan

    def _wanted(self, plan: _Plan) -> list[_Block]:
        return sorted({*plan.whole, *plan.endings}, key=lambda block: (block.end, block.state))

    def _decide(self, sequence: Sequence, plan: _Plan, found: list[Found]) -> None:
        located = ((b, _sources(b.name, n, found)) for n, b in enumerate(self._wanted(plan)))
        stored = plan.sources = {block: sources for block, sources in located if sources}
        reach = BLOCK_TOKENS * len(list(itertools.takewhile(stored.__contains__, plan.whole)))
        usable = [block for block in plan.endings if block in stored and block.start <= reach]
        in_memory = len(sequence.tokens) - self._cache.work_left(sequence)
        if usable and usable[-1].end - in_memory > usable[-1].end // _LOAD_SPEEDUP:
            plan.loading, sequence.starts_empty = plan.up_to(usable[-1]), True
        plan.unstored += [block for block in plan.up_to(plan.endings[-1]) if block not in stored]
        sequence.blocked = False

    def _load_more(self, sequence: Sequence, plan: _Plan, passed: list[BlockChunk]) -> None:
        blocks = plan.loading[plan.asked :][: self._blocks_per_step]
        plan.due = plan.loading[plan.asked - 1].end if plan.asked else 0
        plan.asked += len(blocks)
        sources = [source for block in blocks for source in plan.sources[block]]
        self._cache.operations.append(
            LoadBlocks(sequence.id, passed, sources, plan.loading[-1].end, capacity_of(sequence))
        )

    def _count(self, sequence: Sequence, plan: _Plan, replies: list[Loaded]) -> None:
        arrived = min(reply.length for reply in replies)
        is_intact = arrived == plan.due
        if is_intact and arrived < plan.loading[-1].end:
            self._scheduler.outbox.append(sequence.progress(arrived))
            self._load_more(sequence, plan, [c for reply in replies for c in reply.for_others])
            return
        length = arrived if is_intact or self._cache.trimmable else 0
        if not is_intact:  # A file was damaged, or has just been evicted.
            plan.unstored = deque(b for b in plan.up_to(plan.endings[-1]) if b.end > length)
        plan.loading, sequence.blocked = [], False
        self._cache.operations.append(EndImport(sequence.id, length))
        if length:
            sequence.usage.cached, sequence.reserved = length, True
            self._cache.advance(sequence, length)

    def _store(self, sequence: Sequence, plan: _Plan) -> None:
        if plan.loading or sequence.ranks_ahead or not plan.unstored:
            return
        blocks = []
        if plan.unstored[-1].state and plan.unstored[-1].end <= sequence.computed:
            last = plan.unstored.pop()  # Its state is there now or never.
            blocks += [last] if last.end == sequence.computed else []
        for _ in range(self._blocks_per_step):
            if plan.unstored and plan.unstored[0].end <= sequence.computed:
                blocks.append(plan.unstored.popleft())
        for block in sorted(blocks, key=lambda each: each.end):
            previous = plan.whole[block.start // BLOCK_TOKENS - 1].name if block.start else b""
            self._cache.operations.append(
                StoreBlock(sequence.id, block.name, previous, block.start, block.end, block.state)
            )


def _sources(name: bytes, block: int, found: list[Found]) -> list[Source]:
    """Files that together have every part of a block, or none. A rank's own comes first."""
    if not any(reply.stored[block] for reply in found):
        return []
    lacking = {part for reply in found for part in range(*reply.own)}
    files = [
        Source(rank, name, share)
        for rank, reply in enumerate(found)
        for share in reply.stored[block]
    ]
    chosen = []
    for source in sorted(files, key=lambda each: each.share != found[each.rank].own):
        if not lacking.isdisjoint(parts := range(*source.share)):
            lacking.difference_update(parts)
            chosen.append(source)
    return [] if lacking else chosen
