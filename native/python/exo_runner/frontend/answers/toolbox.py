"""The tools of one request, and the calls to them that a block of the answer holds."""

import json
import re

from exo_runner.frontend import schemas
from exo_runner.protocol.messages import Tool, ToolCall

from .arguments import CUT, UNDECIDED, typed
from .formats import CallFormat
from .layouts import Call

# Half of a UTF-16 pair may yet get its other half.
_UNCERTAIN = re.compile(f'"{re.escape(UNDECIDED)}|[\ud800-\udbff]?{CUT}')


class Toolbox:
    def __init__(self, tools: list[Tool], call_format: CallFormat) -> None:
        self.format = call_format
        self._schemas = {tool.name: schemas.parameters_of(tool) for tool in tools}

    def read(self, block: str) -> list[ToolCall]:
        """No calls, unless all are well formed and to these tools."""
        try:
            return [self._checked(call) for call in self.format.read(block)]
        except Exception:  # A model can write anything, and each parser fails in its own way.
            return []

    def read_unfinished(self, block: str) -> list[ToolCall]:
        """The calls so far, of which the last is open, or none if that cannot be told yet.

        The format's own parser reads the block as if it were closed there, so that the beginning
        of the arguments is the same text as it will be once they are whole.
        """
        completed = self.format.layout.completed(block) if self.format.layout else None
        calls = self.read(completed) if completed else []
        if not calls or not (end := _UNCERTAIN.search(calls[-1].arguments)):
            return []
        *whole, last = calls
        return [*whole, ToolCall(last.name, last.arguments[: end.start()], open=True)]

    def _checked(self, call: Call) -> ToolCall:
        schema = self._schemas[call["name"]]
        arguments = call.get("arguments", call.get("parameters", {}))
        if isinstance(arguments, str):
            arguments = json.loads(arguments)
        if not isinstance(arguments, dict):
            raise ValueError("the arguments are not an object")
        arguments = typed(arguments, [schema], schema)
        return ToolCall(call["name"], json.dumps(arguments, ensure_ascii=False, allow_nan=False))
