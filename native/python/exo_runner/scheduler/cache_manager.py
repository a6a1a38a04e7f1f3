"""Tracks every rank's KV on rank 0, and queues the operations that keep the ranks in sync."""

from collections.abc import Callable, Iterable, Mapping

from exo_runner.protocol.engine import SLACK
from exo_runner.protocol.kv import Begin, Drop, Inventory, Operation, Reserve, Rollback, SaveState

from .memory import Bytes, Memory
from .prefix_cache import SHORTEST, SPAN_TOKENS, Match, Node, PrefixCache, Search, common_length
from .sequence import Sequence

# Templates render an answer's opening differently in the history. A snapshot this far
# before the end of a prompt is thus still a prefix of the next turn.
OPENING_TOKENS = 16


class CacheManager:
    def __init__(
        self, memory: Memory, *, trimmable: bool, prefix_cache: bool, first_item: int = 0
    ) -> None:
        self.memory = memory
        self.trimmable = trimmable
        self.operations: list[Operation] = []
        self.idle_adapter_bytes = 0
        self._prefixes = PrefixCache(
            memory, self.operations.append, trimmable=trimmable, first_item=first_item
        )
        self._uses_prefixes = prefix_cache
        self._recovered = False

    @property
    def items(self) -> Mapping[int, Node]:
        """Those of the prefix cache, the least recently used first."""
        return self._prefixes.items

    def recover(self, inventories: list[Inventory]) -> None:
        self._recovered = any(each.items or each.sequences for each in inventories)
        self._prefixes.recover(inventories)

    def cost(self, sequences: Iterable[Sequence]) -> Bytes:
        sequences = list(sequences)
        caches = self.memory.sequences([len(sequence.tokens) for sequence in sequences])
        adapters = {s.adapter: s.request.adapter.bytes for s in sequences if s.request.adapter}
        return caches.plus(self.memory.everywhere(sum(adapters.values()))) if adapters else caches

    def evict(self, running: Iterable[Sequence]) -> None:
        """After the operations so far, the prefix cache fits beside the caches of these."""
        beside = self.cost(each for each in running if each.allocated)
        self._prefixes.evict(beside.plus(self.memory.everywhere(self.idle_adapter_bytes)))

    def take_operations(self) -> list[Operation]:
        operations = self.operations.copy()
        self.operations.clear()
        return operations

    def work_left(self, sequence: Sequence) -> int:
        """How many tokens are still to be computed, given what the prefix cache holds by now."""
        if sequence.allocated:
            return sequence.uncomputed
        return sequence.uncomputed - self._search(sequence).usable.length

    def defer(self, sequence: Sequence, others: Iterable[Sequence]) -> bool:
        """Whether another is still prefilling what this one begins with, and will save it."""
        reuses = sequence.request.unscored is None and not sequence.starts_empty
        if sequence.allocated or not reuses or not self.shares(sequence):
            return False
        for other in filter(self.shares, others):
            prefilling = other.allocated and not other.decoding and other.uncomputed > 1
            if not prefilling or self.salt(other) != self.salt(sequence):
                continue
            ahead = max(other.computed + 1, SHORTEST)
            if ahead < sequence.uncomputed and other.keys[:ahead] == sequence.keys[:ahead]:
                other.snapshots.add(common_length(other.keys[:-1], sequence.keys[:-1]))
                return True
        return False

    def allocate(self, sequence: Sequence, align: Callable[[int], int]) -> None:
        """Called as late as possible, so that the prefix cache can match more."""
        found = self._search(sequence)
        matches = [found.usable] * len(self._prefixes.everyone)
        if self._recovered:
            matches = self._match_by_rank(sequence, align)
        held = [match.length for match in matches]
        sequence.allocated, sequence.reserved = True, all(held)
        sequence.computed = sequence.saved = min(*held, len(sequence.tokens) - 1)
        sequence.held = held if max(held) > sequence.computed else []
        self.operations.append(Begin(sequence.id, self.salt(sequence), sequence.keys.copy()))
        self._prefixes.restore(sequence.id, matches, capacity_of(sequence))
        if self.shares(sequence) and not self.trimmable:
            # Where this prompt diverges from an earlier one, the next probably will too.
            wanted = {found.seen.length, len(sequence.tokens) - OPENING_TOKENS}
            sequence.snapshots = {align(n) for n in wanted if n >= sequence.computed + SHORTEST}
            sequence.snapshots.update(filter(None, [max(held)]))

    def reserve(self, sequence: Sequence) -> None:
        """Preallocates for a long prompt, once its first chunk has given the cache a shape."""
        if not sequence.reserved and sequence.computed and sequence.uncomputed > SLACK:
            self.operations.append(Reserve(sequence.id, capacity_of(sequence)))
            sequence.reserved = True

    def advance(self, sequence: Sequence, tokens: int) -> None:
        """Save as the sequence goes, so that prompts which arrive meanwhile share its beginning."""
        sequence.computed += tokens
        snapshot = sequence.computed in sequence.snapshots
        unsaved = sequence.computed - sequence.saved
        prefilled = self.trimmable and not sequence.decoding and sequence.uncomputed <= 1
        if snapshot or unsaved >= (SHORTEST if prefilled else SPAN_TOKENS - tokens):
            sequence.saved = sequence.computed
            if self.shares(sequence):
                self._save(sequence, snapshot=snapshot)

    def checkpoint(self, sequence: Sequence) -> Node:
        """Saves all that a sequence has computed, and returns the last span that it would reuse."""
        # Take no snapshot while a step in flight may add unverified or unread tokens.
        known = not sequence.verifying and sequence.computed <= len(sequence.tokens)
        self._save(sequence, snapshot=known)
        return self._prefixes.search(sequence.keys, self.salt(sequence)).usable.node

    def before_drafts(self, sequence: Sequence) -> None:
        sequence.verifying = True
        if not self.trimmable:
            self.operations.append(SaveState(sequence.id))

    def after_drafts(self, sequence: Sequence, *, computed: int, right: int) -> None:
        """Of the `computed` tokens of a verification step, the first `right` were accepted."""
        sequence.verifying = False
        kept = right if self.trimmable or right == computed else 0
        self.operations.append(Rollback(sequence.id, computed - kept))
        self.advance(sequence, kept)

    def free(self, sequence: Sequence) -> None:
        """Its KV passes to the prefix cache, which keeps it until it is evicted."""
        if not self.shares(sequence):
            self._prefixes.forget_salt(self.salt(sequence))
        elif sequence.computed:
            self.checkpoint(sequence)
        self._prefixes.reclaim(sequence.id)
        self.operations.append(Drop(sequence.id))
        sequence.allocated = sequence.reserved = sequence.decoding = sequence.verifying = False
        sequence.computed = sequence.saved = 0
        sequence.snapshots, sequence.held = set(), []

    def shares(self, sequence: Sequence) -> bool:
        return self._uses_prefixes and not sequence.job.prompt.no_prefix_cache

    def salt(self, sequence: Sequence) -> str:
        """A request that shares nothing has its own, under which only a recovery saves."""
        job, adapter = sequence.job, sequence.request.adapter
        salt = job.prompt.cache_salt if self.shares(sequence) else f"only for {job.request}"
        return f"{salt}\0{adapter.digest}" if adapter else salt

    def _search(self, sequence: Sequence) -> Search:
        return self._prefixes.search(sequence.reusable_keys[:-1], self.salt(sequence))

    def _match_by_rank(self, sequence: Sequence, align: Callable[[int], int]) -> list[Match]:
        """A rank may be ahead of the next only by hidden states that it can send again."""
        keys, salt = sequence.reusable_keys, self.salt(sequence)

        def longest(rank: int, limit: int) -> Match:
            match = self._prefixes.search(keys[:limit], salt, rank).usable
            while align(match.length) != match.length:
                match = self._prefixes.search(keys[: match.length - 1], salt, rank).usable
            return match

        # State that cannot be trimmed is of use even if it includes the last token.
        whole = not self.trimmable and not sequence.job.prompt.kv_destination
        matches: list[Match] = []
        needed_from = len(keys) - 1
        for rank in sorted(self._prefixes.everyone, reverse=True):
            match = longest(rank, len(keys) if whole else len(keys) - 1)
            if match.outputs_from(rank) > needed_from:
                match = longest(rank, needed_from)
            matches.insert(0, match)
            needed_from = match.length
        return matches

    def _save(self, sequence: Sequence, *, snapshot: bool) -> None:
        keys, in_step = sequence.keys[: sequence.computed], not sequence.ranks_ahead
        self._prefixes.save(sequence.id, keys, self.salt(sequence), snapshot=snapshot and in_step)


def capacity_of(sequence: Sequence) -> int:
    return len(sequence.tokens) + min(sequence.request.tokens_left, SLACK)
