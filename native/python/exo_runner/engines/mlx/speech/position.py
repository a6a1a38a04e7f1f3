"""How far a transcription has come, as the tokens of its outputs record it.

The node replays those tokens to the next attempt. Each window gives its text's tokens, and then the
numbers below, made negative to tell them apart.
"""

from dataclasses import dataclass, field

_NUMBERS = 4


@dataclass
class Position:
    # The place among Whisper's languages, once it is known.
    language: int | None
    # Where the next window begins, and where the last word ended, in hundredths of a second.
    seek: int = 0
    spoken_until: int = 0
    # All tokens so far, the client's prompt first, and the first that the model is still shown.
    tokens: list[int] = field(default_factory=list)
    context_from: int = 0

    def replay(self, recorded: list[int]) -> None:
        if recorded:
            self.tokens += [token for token in recorded if token >= 0]
            numbers = (~number for number in recorded[-_NUMBERS:])
            language, self.seek, self.spoken_until, self.context_from = numbers
            self.language = language - 1 if language else None

    def record(self, tokens: list[int], *, forget: bool) -> list[int]:
        """Adds a window's tokens, and returns those of its output."""
        self.tokens += tokens
        if forget:
            self.context_from = len(self.tokens)
        language = 0 if self.language is None else self.language + 1
        numbers = language, self.seek, self.spoken_until, self.context_from
        return tokens + [~number for number in numbers]
