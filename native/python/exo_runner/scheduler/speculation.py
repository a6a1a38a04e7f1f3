"""Decides how many tokens to guess ahead, from how often guesses are right and what they cost.

A step reads the guesses along with the last token, and samples each position as plain decoding
would. A guess only says whether the next position's logits are valid, so it cannot change the text.
"""

import statistics
import time
from collections import deque

from exo_runner.draft import Draft
from exo_runner.sequence import Sequence

MOST_GUESSES = 15

# Speculating has to promise this much more than a plain step, which covers errors in the estimates.
_MARGIN = 1.1
# As shares of a plain step: verifying one guess, and drafting one.
_FIRST_VERIFY_COST, _FIRST_DRAFT_COST = 0.35, 0.2
_FIRST_DRAFT_CHANCE = 0.8


class _Estimate:
    """A moving average. While nothing is tried it drifts back, so that trying resumes."""

    def __init__(self, first: float) -> None:
        self.value = self._first = first

    def observe(self, value: float, weight: int = 1) -> None:
        self.value += (value - self.value) * min(weight / 8, 1 / 2)

    def relax(self) -> None:
        self.value += (self._first - self.value) / 256


class Speculator:
    def __init__(self, draft: Draft | None, *, trimmable: bool) -> None:
        self._draft = draft
        # Without trimming, a wrong guess has the right ones before it read again.
        self._readings = 1 if trimmable else 2
        self._plain_seconds: deque[float] = deque(maxlen=5)
        self._verify_cost = _Estimate(_FIRST_VERIFY_COST)
        self._draft_cost = _Estimate(_FIRST_DRAFT_COST)
        self._draft_chance = _Estimate(_FIRST_DRAFT_CHANCE)
        self._drafted = False

    def guess(self, sequence: Sequence) -> list[int]:
        most = min(MOST_GUESSES, sequence.tokens_left - 1)
        found = sequence.lookup.guess(sequence.tokens, most)
        self._drafted = False
        if not self._plain_seconds:
            return []
        cost = self._verify_cost.value * self._readings
        gain, count = _best_count([guess.chance for guess in found], cost)
        if self._draft:
            chances = [self._draft_chance.value] * most
            draft_gain, draft_count = _best_count(chances, cost + self._draft_cost.value)
            worth = statistics.median(self._plain_seconds) * (1 / gain - 1 / draft_gain)
            if draft_gain > gain and self._draft.catch_up(sequence.tokens, sequence.salt, worth):
                return self._ask(self._draft, sequence, draft_count)
        return [guess.token for guess in found[:count]]

    def rest(self) -> None:
        if self._draft:
            self._draft.forget()

    def observe(self, guessed: int, right: int, seconds: float) -> None:
        """Take in a step that read one token and so many guesses."""
        if not guessed:
            self._plain_seconds.append(seconds)
            for estimate in (self._verify_cost, self._draft_cost, self._draft_chance):
                estimate.relax()
            return
        self._verify_cost.observe(min(max(self._in_steps(seconds) - 1, 0) / guessed, 2), guessed)
        if self._drafted:
            for index in range(min(right + 1, guessed)):
                self._draft_chance.observe(index < right)

    def _ask(self, draft: Draft, sequence: Sequence, count: int) -> list[int]:
        began = time.monotonic()
        guesses = draft.guess(sequence.tokens, count, sequence.choose_ahead)
        self._draft_cost.observe(min(self._in_steps(time.monotonic() - began) / count, 2))
        self._drafted = True
        return guesses

    def _in_steps(self, seconds: float) -> float:
        return seconds / max(statistics.median(self._plain_seconds), 1e-6)


def _best_count(chances: list[float], cost: float) -> tuple[float, int]:
    """The most tokens to be expected in the time of a plain step, and from how many guesses."""
    best, expected, all_right = (_MARGIN, 0), 1.0, 1.0
    for count, chance in enumerate(chances, 1):
        all_right *= chance
        expected += all_right
        best = max(best, (expected / (1 + cost * count), count))
    return best
