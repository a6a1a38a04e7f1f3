"""Tracks every rank's KV on rank 0, and queues the operations that keep the ranks in sync."""

from collections.abc import Callable, Iterable

from exo_runner.protocol.engine import SLACK
from exo_runner.protocol.kv import Drop, Operation, Reserve, Rollback, SaveState

from .memory import Bytes, Memory
from .prefix_cache import SHORTEST, SPAN_TOKENS, PrefixCache, Search, common_length
from .sequence import Sequence

# Templates render an answer's opening differently in the history. A snapshot this far
# before the end of a prompt is thus still a prefix of the next turn.
_OPENING_TOKENS = 16


class CacheManager:
    def __init__(self, memory: Memory, *, trimmable: bool, prefix_cache: bool) -> None:
        self.memory = memory
        self.trimmable = trimmable
        self.operations: list[Operation] = []
        self._prefixes = PrefixCache(memory, self.operations.append, trimmable=trimmable)
        self._uses_prefixes = prefix_cache

    def cost(self, sequences: Iterable[Sequence]) -> Bytes:
        return self.memory.sequences([len(sequence.tokens) for sequence in sequences])

    def evict(self, running: Iterable[Sequence]) -> None:
        """After the operations so far, the prefix cache fits beside the caches of these."""
        self._prefixes.evict(beside=self.cost(each for each in running if each.allocated))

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
        if sequence.allocated or not self._shares(sequence):
            return False
        for other in filter(self._shares, others):
            prefilling = other.allocated and not other.decoding and other.uncomputed > 1
            if not prefilling or _salt(other) != _salt(sequence):
                continue
            ahead = max(other.computed + 1, SHORTEST)
            if ahead < sequence.uncomputed and other.keys[:ahead] == sequence.keys[:ahead]:
                other.snapshots.add(common_length(other.keys[:-1], sequence.keys[:-1]))
                return True
        return False

    def allocate(self, sequence: Sequence, align: Callable[[int], int]) -> None:
        """Called as late as possible, so that the prefix cache can match more."""
        found = self._search(sequence)
        sequence.allocated = True
        sequence.computed = sequence.saved = found.usable.length
        if sequence.computed:
            self._prefixes.restore(sequence.id, found.usable, capacity_of(sequence))
            sequence.reserved = True
        if self._shares(sequence) and not self.trimmable:
            # Where this prompt diverges from an earlier one, the next probably will too.
            wanted = {found.seen.length, len(sequence.tokens) - _OPENING_TOKENS}
            sequence.snapshots = {align(n) for n in wanted if n >= sequence.computed + SHORTEST}

    def reserve(self, sequence: Sequence) -> None:
        """Preallocates for a long prompt, once its first chunk has given the cache a shape."""
        if not sequence.reserved and sequence.computed and sequence.uncomputed > SLACK:
            self.operations.append(Reserve(sequence.id, capacity_of(sequence)))
            sequence.reserved = True

    def advance(self, sequence: Sequence, tokens: int) -> None:
        """Save as the sequence goes, so that prompts which arrive meanwhile share its beginning."""
        sequence.computed += tokens
        snapshot = sequence.computed in sequence.snapshots
        if snapshot or sequence.computed - sequence.saved >= SPAN_TOKENS - tokens:
            sequence.saved = sequence.computed
            self._save(sequence, snapshot=snapshot)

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
        if sequence.computed:
            # Take no snapshot while a step in flight may add unverified or unread tokens.
            known = not sequence.verifying and sequence.computed <= len(sequence.tokens)
            self._save(sequence, snapshot=known)
            self._prefixes.reclaim(sequence.id)
        self.operations.append(Drop(sequence.id))
        sequence.allocated = sequence.reserved = sequence.decoding = sequence.verifying = False
        sequence.computed = sequence.saved = 0
        sequence.snapshots = set()

    def _shares(self, sequence: Sequence) -> bool:
        return self._uses_prefixes and not sequence.job.prompt.no_prefix_cache

    def _search(self, sequence: Sequence) -> Search:
        keys = sequence.keys[:-1] if self._shares(sequence) else []
        return self._prefixes.search(keys, _salt(sequence))

    def _save(self, sequence: Sequence, *, snapshot: bool) -> None:
        if self._shares(sequence):
            keys = sequence.keys[: sequence.computed]
            self._prefixes.save(sequence.id, keys, _salt(sequence), snapshot=snapshot)


def capacity_of(sequence: Sequence) -> int:
    return len(sequence.tokens) + min(sequence.request.tokens_left, SLACK)


def _salt(sequence: Sequence) -> str:
    return sequence.job.prompt.cache_salt
