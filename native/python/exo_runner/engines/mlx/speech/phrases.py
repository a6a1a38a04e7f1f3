"""Divides a window's tokens at their timestamps. Times are in hundredths of a second."""

from dataclasses import dataclass

_FRAMES_PER_TIMESTAMP = 2


@dataclass(frozen=True)
class Phrase:
    start: int
    end: int
    tokens: list[int]


def split(tokens: list[int], zero: int, frames: int) -> tuple[list[Phrase], int]:
    """The finished phrases, and where the next window begins. `zero` is the first timestamp."""

    def time(token: int) -> int:
        return min((token - zero) * _FRAMES_PER_TIMESTAMP, frames)

    stamps = [place for place, token in enumerate(tokens) if token >= zero]
    phrases = [
        Phrase(time(tokens[first]), time(tokens[last]), tokens[first : last + 1])
        for first, last in zip(stamps[::2], stamps[1::2], strict=False)
    ]
    if len(stamps) % 2 == 0:
        return phrases, frames
    if phrases:  # The last one was cut off, so the next window hears it whole.
        return phrases, phrases[-1].end
    return [Phrase(time(tokens[0]), frames, tokens)], frames
