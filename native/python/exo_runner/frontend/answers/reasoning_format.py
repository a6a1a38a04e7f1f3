"""The formats in which models separate reasoning from their answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Envelope:
    """An answer that is a series of messages, each with a header that says whom it is for."""

    # What stands between a message and the next one's header.
    next_header: str
    # The header of the message for the user.
    answer_header: str


@dataclass(frozen=True)
class ReasoningFormat:
    opener: str
    closer: str
    envelope: Envelope | None = None
    # Markers around the answer's text, which mean nothing to a client.
    ignored: tuple[str, ...] = ()

    @property
    def to_answer(self) -> str:
        """What leads from the reasoning to the answer's text."""
        if self.envelope:
            return self.closer + self.envelope.next_header + self.envelope.answer_header
        return self.closer


HEADER_END = "<|message|>"

THINK_TAGS = ReasoningFormat("<think>", "</think>")
MISTRAL = ReasoningFormat("[THINK]", "[/THINK]")
HARMONY = ReasoningFormat(
    f"<|channel|>analysis{HEADER_END}",
    "<|end|>",
    Envelope("<|start|>assistant", f"<|channel|>final{HEADER_END}"),
)
MUSE = ReasoningFormat(
    f"to=self{HEADER_END}",
    "<|eom|>",
    Envelope("<|start|>assistant ", f"to=user{HEADER_END}"),
)
