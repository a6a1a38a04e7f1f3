"""What a token adds to an answer."""

from dataclasses import dataclass, field

from exo_runner.protocol.messages import ToolCall


@dataclass
class Delta:
    reasoning: str = ""
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    # It continues a call that was left open, and so comes before the rest.
    more: ToolCall | None = None

    def continue_call(self, arguments: str, *, goes_on: bool) -> None:
        last = self.calls[-1] if self.calls else self.more or ToolCall("", "")
        longer = ToolCall(last.name, last.arguments + arguments, open=goes_on)
        if self.calls:
            self.calls[-1] = longer
        else:
            self.more = longer
