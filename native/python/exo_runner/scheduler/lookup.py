"""Prompt lookup: drafts what followed the same tokens earlier in the prompt or the answer."""

import bisect
from dataclasses import dataclass

# N-gram lengths, and the prior acceptance rate after a match of each.
_LENGTHS = (2, 4, 8, 16, 32)
_FIRST_CHANCES = (0.25, 0.45, 0.7, 0.85, 0.93)
_LEARNING_RATE = 1 / 12


@dataclass(frozen=True)
class Draft:
    token: int
    # The probability of acceptance, given that the earlier drafts are accepted.
    chance: float


class Lookup:
    """Learns from every draft, verified or not, by comparing it with the tokens that came."""

    def __init__(self) -> None:
        self._text = ""  # A character for each token, so that searching runs at the speed of C.
        self._chances = list(_FIRST_CHANCES)
        self._drafted: list[int] = []
        self._matched = 0

    def propose(self, tokens: list[int], most: int) -> list[Draft]:
        """`tokens` only ever grows."""
        new = tokens[len(self._text) :]
        self._learn(new)
        self._text += "".join(map(chr, new))

        self._drafted = []
        for length in _LENGTHS:
            start = self._text.rfind(self._text[-length:], 0, -1)
            if start < 0:
                break
            self._drafted, self._matched = tokens[start + length : start + length + most], length
        return [Draft(t, self._chances[self._level(i)]) for i, t in enumerate(self._drafted)]

    def _learn(self, came: list[int]) -> None:
        for index, (drafted, token) in enumerate(zip(self._drafted, came, strict=False)):
            level = self._level(index)
            self._chances[level] += _LEARNING_RATE * ((drafted == token) - self._chances[level])
            if drafted != token:
                return

    def _level(self, index: int) -> int:
        return bisect.bisect(_LENGTHS, self._matched + index) - 1
