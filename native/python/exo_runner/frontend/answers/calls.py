"""Sends the calls of one block, in pieces while the model is still writing them."""

from exo_runner.protocol.messages import ToolCall

from .delta import Delta
from .toolbox import Toolbox

# A block is read again when it has grown by this share, so that the time stays linear.
_GROWTH = 1 + 1 / 256


class CallStream:
    """An open call lacks its closing brace. So one that turns out broken is never valid JSON."""

    def __init__(self, toolbox: Toolbox, *, single_call: bool) -> None:
        self._toolbox = toolbox
        self._most = 1 if single_call else None
        self._closed = 0
        # All that has been sent of the open call.
        self._open: ToolCall | None = None
        self._read = 0

    @property
    def begun(self) -> bool:
        return bool(self._closed or self._open)

    def preview(self, block: str) -> list[ToolCall]:
        """The calls that are new or longer, of a block that is still being written."""
        if len(block) < self._read * _GROWTH:
            return []
        self._read = len(block)
        calls = self._toolbox.read_unfinished(block)[self._closed : self._most]
        return calls if calls and (not self._open or self._continues(calls[0])) else []

    def close(self, block: str | None, delta: Delta) -> None:
        """With no block, the answer has ended before it did."""
        calls = self._toolbox.read(block)[self._closed : self._most] if block is not None else []
        if self._open and not (calls and self._continues(calls[0])):
            self.send([ToolCall(self._open.name, self._open.arguments)], delta)
        self.send(calls, delta)

    def send(self, calls: list[ToolCall], delta: Delta) -> None:
        for call in calls:
            if not self._open:
                delta.calls.append(call)
            elif (rest := call.arguments[len(self._open.arguments) :]) or not call.open:
                delta.continue_call(rest, goes_on=call.open)
            self._open = call if call.open else None
            self._closed += not call.open

    def _continues(self, call: ToolCall) -> bool:
        """It may not, as when the model writes a key twice."""
        sent = self._open
        return bool(sent and call.name == sent.name and call.arguments.startswith(sent.arguments))
