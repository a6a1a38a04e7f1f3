"""Which sequences hold a cache. When memory is short it evicts, then queues, and never overruns."""

from collections.abc import Iterator

from .plan import Change, Drop, Mark, Reserve, Rewind
from .protocol.messages import Load
from .scheduler.memory import SLACK, Bytes, Memory
from .scheduler.prefix_cache import SHORTEST, SPAN_TOKENS, Prefixes, Search, common_length
from .sequence import Sequence

# Templates write the opening of an answer differently once it is history. A snapshot this far
# before the end of a prompt is thus still a prefix of the next turn.
_OPENING_TOKENS = 16


class Roster:
    def __init__(self, memory: Memory, max_batch: int, *, trimmable: bool, reuse: bool) -> None:
        """With `reuse`, what sequences have read stays in the prefix cache."""
        # Both are in order of arrival, and all that run came before all that wait.
        self.running: list[Sequence] = []
        self.waiting: list[Sequence] = []
        self.memory = memory
        self._max_batch = max_batch
        self.trimmable = trimmable
        self._reuse = reuse
        self._changes: list[Change] = []
        self._prefixes = Prefixes(memory, self._changes.append, trimmable=trimmable)

    def take_changes(self) -> list[Change]:
        """What the ranks have to do to their caches. Once they have, those are within budget."""
        self._prefixes.evict(beside=self._cost([s for s in self.running if s.opened]))
        changes = self._changes.copy()
        self._changes.clear()
        return changes

    def rebalance(self) -> Iterator[Sequence]:
        """Run the oldest that fit. Yields, and removes, those that would not fit even alone."""
        while self.running and not self.memory.holds(self._cost(self.running)):
            youngest = self.running[-1]
            self.remove(youngest)
            self.waiting.insert(0, youngest)
        while self.waiting and len(self.running) < self._max_batch:
            if not self.memory.may_hold_soon(self._cost(self.waiting[:1])):
                yield self.waiting.pop(0)
            elif self.memory.holds(self._cost([*self.running, self.waiting[0]])):
                self.running.append(self.waiting.pop(0))
            else:
                return

    def load(self) -> Load:
        """The prefix cache is not counted, since it gives way."""
        cache_use = self.memory.thousandths(self._cost(self.running))
        return Load(len(self.running), len(self.waiting), cache_use)

    def remove(self, sequence: Sequence) -> None:
        (self.running if sequence in self.running else self.waiting).remove(sequence)
        if sequence.read:
            self._save(sequence, snapshot=True)
            self._prefixes.reclaim(sequence.number)
        if sequence.opened:
            self._changes.append(Drop(sequence.number))
        sequence.close()

    def defer(self, sequence: Sequence) -> bool:
        """Whether another is still reading what this one begins with. It will save that for it."""
        if sequence.opened or not self._shares(sequence):
            return False
        for other in filter(self._shares, self.running):
            if other.salt != sequence.salt:
                continue
            ahead = max(other.read + 1, SHORTEST)
            reading = other.opened and not other.answering and other.unread > 1
            if reading and ahead < sequence.unread and other.keys[:ahead] == sequence.keys[:ahead]:
                other.stops.add(common_length(other.keys[:-1], sequence.keys[:-1]))
                return True
        return False

    def work_left(self, sequence: Sequence) -> int:
        """How many tokens a sequence has to read, given what the prefix cache holds by now."""
        if sequence.opened:
            return sequence.unread
        return sequence.unread - self._search(sequence).usable.length

    def open(self, sequence: Sequence) -> None:
        """Give a sequence its cache. That is left as late as it can be, to find more in common."""
        found = self._search(sequence)
        sequence.open(found.usable.length)
        if sequence.read:
            self._prefixes.restore(sequence.number, found.usable, capacity_of(sequence))
            sequence.reserved = True
        if self._shares(sequence) and not self.trimmable:
            # Where this prompt parts from an earlier one, the next will probably part too.
            stops = {found.seen.length, len(sequence.tokens) - _OPENING_TOKENS}
            sequence.stops = {
                sequence.next_cut(stop) for stop in stops if stop >= sequence.read + SHORTEST
            }

    def reserve(self, sequence: Sequence) -> bool:
        """Make room for a long prompt, once its first chunk has given the cache a shape."""
        if sequence.reserved or not sequence.read or sequence.unread <= SLACK:
            return False
        self._changes.append(Reserve(sequence.number, capacity_of(sequence)))
        sequence.reserved = True
        return True

    def has_read(self, sequence: Sequence, tokens: int) -> None:
        """Save as the sequence goes, so that prompts which arrive meanwhile share its beginning."""
        sequence.read += tokens
        at_stop = sequence.read in sequence.stops
        if at_stop or sequence.read - sequence.saved >= SPAN_TOKENS - tokens:
            sequence.saved = sequence.read
            self._save(sequence, snapshot=at_stop)

    def before_guesses(self, sequence: Sequence) -> None:
        if not self.trimmable:
            self._changes.append(Mark(sequence.number))

    def after_guesses(self, sequence: Sequence, *, read: int, right: int) -> None:
        """A step read so many tokens, of which the first `right` are the sequence's own."""
        kept = right if self.trimmable or right == read else 0
        self._changes.append(Rewind(sequence.number, read - kept))
        self.has_read(sequence, kept)

    def _shares(self, sequence: Sequence) -> bool:
        return self._reuse and not sequence.job.prompt.no_prefix_cache

    def _search(self, sequence: Sequence) -> Search:
        keys = sequence.keys[:-1] if self._shares(sequence) else []
        return self._prefixes.search(keys, sequence.salt)

    def _save(self, sequence: Sequence, *, snapshot: bool) -> None:
        if self._shares(sequence):
            read = sequence.keys[: sequence.read]
            self._prefixes.save(sequence.number, read, sequence.salt, snapshot=snapshot)

    def _cost(self, sequences: list[Sequence]) -> Bytes:
        return self.memory.sequences([len(sequence.tokens) for sequence in sequences])


def capacity_of(sequence: Sequence) -> int:
    return len(sequence.tokens) + min(sequence.tokens_left, SLACK)
