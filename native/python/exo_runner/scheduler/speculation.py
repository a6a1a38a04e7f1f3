"""Speculative decoding: how many tokens to draft, from how often they are right and what they cost.

A step computes the drafts along with the last token, and samples each position as plain decoding
would. A draft only says whether the next position's logits are valid, so it cannot change the text.
"""

import itertools
import operator
import statistics
from collections import defaultdict, deque
from collections.abc import Callable

from exo_runner.protocol.engine import Result
from exo_runner.protocol.messages import Output, Phase
from exo_runner.protocol.trace import Interval

from .batch import Batch
from .draft_model import DraftModel
from .limits import MAX_DRAFTS, MAX_POSITIONS
from .lookup import Draft, Lookup
from .plugin import Plugin
from .sequence import Sequence

# Speculation must be predicted to beat a plain step by this factor, to cover estimation error.
_MARGIN = 1.1
# As shares of a plain step: verifying one more position, and drafting it.
_FIRST_VERIFY_COST, _FIRST_DRAFT_COST = 0.35, 0.2
_FIRST_DRAFT_CHANCE = 0.8


class _Estimate:
    """A moving average. Without samples it decays to its prior, so speculation is retried."""

    def __init__(self, first: float) -> None:
        self.value = self._first = first

    def observe(self, value: float, weight: int = 1) -> None:
        self.value += (value - self.value) * min(weight / 8, 1 / 2)

    def relax(self) -> None:
        self.value += (self._first - self.value) / 256


class _Costs:
    """The measured costs for one batch size."""

    def __init__(self) -> None:
        self.plain_seconds: deque[float] = deque(maxlen=5)
        self.verify = _Estimate(_FIRST_VERIFY_COST)
        self.draft = _Estimate(_FIRST_DRAFT_COST)

    @property
    def plain(self) -> float:
        return max(statistics.median(self.plain_seconds), 1e-6)


class Speculation(Plugin):
    def __init__(
        self,
        model: DraftModel | None,
        clock: Callable[[], float],
        *,
        trimmable: bool,
        mirrors_llama: bool = False,
    ) -> None:
        """Verifying rounds differently. So with `mirrors_llama`, a greedy request that runs alone
        gets drafts only from a draft model, which its user has asked for."""
        self._mirrors_llama = mirrors_llama
        self._model = model
        self._clock = clock
        self._trimmable = trimmable
        self._lookups: defaultdict[Sequence, Lookup] = defaultdict(Lookup)
        self._costs: defaultdict[int, _Costs] = defaultdict(_Costs)
        self._model_chance = _Estimate(_FIRST_DRAFT_CHANCE)
        self._drafted_by_model: set[Sequence] = set()

    def on_free(self, sequence: Sequence) -> None:
        self._lookups.pop(sequence, None)
        self._drafted_by_model.discard(sequence)
        if self._model:
            self._model.free(sequence)

    def needs_last_tokens(self, sequences: list[Sequence]) -> bool:
        return bool(self._by_lookup(sequences)[1] or self._by_model(sequences)[1])

    def before_step(self, batch: Batch) -> None:
        step = batch.step
        if not step.samples or batch.scores or batch.runs_ahead or step.ahead:
            return
        if len(step.tokens[0]) > 1:
            return
        if not all(sequence.computed for sequence in batch.sequences):
            return  # An empty cache has no state to save.
        began, drafts = self._clock(), self.propose(batch.sequences)
        if not any(drafts):
            return
        if not self._trimmable:  # Padding would be a wrong draft, and undo its whole row.
            drafts = [row[: min(map(len, drafts))] for row in drafts]
        if any(drafts):
            batch.add_drafts(drafts)
        took = int(began * 1e6), int((self._clock() - began) * 1e6)
        for trace in filter(None, (sequence.request.trace for sequence in batch.sequences)):
            trace.add(0, Interval([], "draft", "decode/compute", *took))

    def propose(self, sequences: list[Sequence]) -> list[list[int]]:
        gain, width, found = self._by_lookup(sequences)
        drafts = [[draft.token for draft in row[:width]] for row in found]
        model_gain, model_width = self._by_model(sequences)
        if not self._model or model_gain <= gain:
            return drafts

        costs = self._costs[len(sequences)]
        saving = costs.plain * (1 / gain - 1 / model_gain) / len(sequences)
        ready = [each for each in sequences if _most(each) and self._model.catch_up(each, saving)]
        if ready:
            began = self._clock()
            for sequence, own in zip(ready, self._model.propose(ready, model_width), strict=True):
                drafts[sequences.index(sequence)] = own[: _most(sequence)]
            costs.draft.observe(min((self._clock() - began) / costs.plain / model_width, 2))
            self._drafted_by_model.update(ready)
        return drafts

    def on_result(self, batch: Batch, result: Result, outputs: list[Output]) -> None:
        if not result.samples or batch.scores:
            return
        for row, sequence in enumerate(batch.sequences):
            if sequence in self._drafted_by_model:
                self._drafted_by_model.remove(sequence)
                sampled = result.samples.tokens[row * batch.step.samples :]
                self._score_model(batch.drafts_of(row), sampled)

        # A step that may have waited behind a chunk says nothing of its own cost.
        width, costs = batch.step.samples - 1, self._costs[len(batch.sequences)]
        if batch.step.phase != Phase.DECODING or len(batch.step.tokens[0]) > width + 1:
            return
        if not width:
            costs.plain_seconds.append(result.seconds)
            for estimate in (costs.verify, costs.draft, self._model_chance):
                estimate.relax()
        elif costs.plain_seconds:
            costs.verify.observe(min(max(result.seconds / costs.plain - 1, 0) / width, 2), width)

    def _score_model(self, drafts: list[int], sampled: list[int]) -> None:
        for draft, token in zip(drafts, sampled, strict=False):
            self._model_chance.observe(draft == token)
            if draft != token:
                return

    def _by_lookup(self, sequences: list[Sequence]) -> tuple[float, int, list[list[Draft]]]:
        if self._mirrors_llama and len(sequences) == 1 and sequences[0].request.is_greedy:
            return _MARGIN, 0, [[]]
        found = [self._lookups[each].propose(each.tokens, _most(each)) for each in sequences]
        return *self._best([[draft.chance for draft in row] for row in found], 0), found

    def _by_model(self, sequences: list[Sequence]) -> tuple[float, int]:
        if not self._model:
            return _MARGIN, 0
        chances = [[self._model_chance.value] * _most(each) for each in sequences]
        return self._best(chances, self._costs[len(sequences)].draft.value)

    def _best(self, chances: list[list[float]], draft_cost: float) -> tuple[float, int]:
        """The best expected speed-up over a plain step, and the number of drafts that gives it."""
        costs, best = self._costs[len(chances)], (_MARGIN, 0)
        if not costs.plain_seconds:
            return best
        # Without trimming, a wrong draft has the right ones before it computed again.
        cost = costs.verify.value * (1 if self._trimmable else 2) + draft_cost
        all_right = [itertools.accumulate(row, operator.mul) for row in chances]
        by_position = (
            itertools.zip_longest(*all_right, fillvalue=0.0)
            if self._trimmable
            else zip(*all_right, strict=False)
        )
        expected = 1.0
        widest = max(MAX_POSITIONS // len(chances) - 1, 1)
        for width, position in enumerate(itertools.islice(by_position, widest), 1):
            expected += sum(position) / len(chances)
            best = max(best, (expected / (1 + cost * width), width))
        return best


def _most(sequence: Sequence) -> int:
    return min(MAX_DRAFTS, sequence.request.max_drafts)
