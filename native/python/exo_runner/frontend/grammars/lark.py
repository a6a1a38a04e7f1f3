"""Builds a grammar in llguidance's dialect of Lark."""

import json
from collections.abc import Iterable

from llguidance import regex_to_lark

from exo_runner.protocol.errors import RejectedError

ANY_TEXT = "/(?s:.*)/"
# Bounded, or a small model may never leave it.
SPACE = r"/[ \n]{1,4}/?"
# A rule that has a reference holds its tool's whole schema, so a grammar can grow quadratically.
_MAX_BYTES = 4 << 20


class Lark:
    def __init__(self) -> None:
        self._rules: list[str] = []
        self._bytes = 0
        self._included: list[dict[str, str]] = []

    def include(self, grammar: str) -> str:
        """A whole grammar, whose names are its own."""
        name = f"included{len(self._included)}"
        self._included.append({"name": name, "lark_grammar": grammar})
        return f"@{name}"

    def reserve(self) -> str:
        """The name of a rule that is defined later, so that it can refer to itself."""
        self._rules.append("")
        return f"r{len(self._rules) - 1}"

    def define(self, name: str, body: str, options: str = "") -> str:
        """Raises RejectedError for too much, and ValueError for half of a UTF-16 pair."""
        self._bytes += len(body.encode())
        if self._bytes > _MAX_BYTES:
            raise RejectedError("tools", "the tools cannot be enforced: they are too complex")
        self._rules[int(name[1:])] = f"{name}{options}: {body}"
        return name

    def rule(self, body: str) -> str:
        return self.define(self.reserve(), body)

    def terminal(self, body: str) -> str:
        return self.define(self.reserve().upper(), body)

    def until(self, marker: str, text: str = ANY_TEXT) -> str:
        """Text that ends with its first `marker`."""
        return self.define(self.reserve(), f"{text} {literal(marker)}", "[lazy]")

    def without(self, marker: str, text: str = ANY_TEXT) -> str:
        return self.terminal(f"({text}) & ~({ANY_TEXT} {literal(marker)} {ANY_TEXT})")

    def members(self, members: list[tuple[str, bool]], separator: str) -> str:
        """Each at most once and in order. Those that are marked are required."""
        first = later = '""'
        for member, required in reversed(members):
            here = f"{member} {later}"
            first = self.rule(here if required else f"{here} | {first}")
            later = self.rule(f"({separator} {member}){'' if required else '?'} {later}")
        return first

    def text(self, start: str) -> str:
        own = "\n".join([f"start: {start}", *self._rules])
        if not self._included:
            return own
        return json.dumps({"grammars": [{"lark_grammar": own}, *self._included]})


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")  # Lark takes no DEL.


def regex(pattern: str) -> str:
    return f"/{regex_to_lark(pattern, 'dw')}/"


def either(choices: Iterable[str]) -> str:
    return f"({' | '.join(choices)})"
