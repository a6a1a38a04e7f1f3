"""How one call is written. In each pattern, NAME stands for the tool's name, and KEY for a key."""

import json
import re
from dataclasses import dataclass
from typing import Any

from .arguments import Bare

Call = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """The arguments stand between a head and a tail. INDEX stands for any number."""

    head: str
    tail: str


@dataclass(frozen=True)
class JSONLayout(Layout):
    """The arguments are a JSON object."""


@dataclass(frozen=True)
class KeywordLayout(Layout):
    """The arguments are written as in Python."""


@dataclass(frozen=True)
class BraceLayout(Layout):
    """The arguments are like JSON, with bare keys, and with a marker around each string."""

    quote: str


@dataclass(frozen=True)
class TagLayout(Layout):
    """Each argument stands in tags: a string as it is, and anything else as JSON.

    mlx-lm has parsers for most of these. They strip a value's own white space, which spoils an edit
    to indented code, and they make a call of whatever they do not understand.
    """

    # QUOTED stands for whether the value is a string. Between two tags, white space is free.
    before: str
    after: str
    cdata: bool = False

    def read(self, block: str) -> list[Call]:
        """Raises ValueError unless the whole block is calls."""
        if block.lstrip().startswith("{"):
            return [json.loads(block)]
        head = re.compile(rf"\s*{_regex(self.head)}")
        argument = re.compile(rf"(?s)\s*{_regex(self.before)}(?P<value>.*?){_regex(self.after)}")
        tail = re.compile(rf"\s*{_regex(self.tail)}\s*")
        calls, at = [], 0
        while opened := head.match(block, at):
            arguments, at = {}, opened.end()
            while found := argument.match(block, at):
                arguments[found["key"]], at = self._value(found), found.end()
            if not (closed := tail.match(block, at)):
                break
            calls.append({"name": opened["name"], "arguments": arguments})
            if (at := closed.end()) == len(block):
                return calls
        raise ValueError("not a call")

    def _value(self, found: re.Match[str]) -> str:
        value = found["value"]
        if self.after.startswith("\n"):
            value = value.removeprefix("\n").removesuffix("\n")
        if self.cdata and (wrapped := _CDATA.fullmatch(value)):
            return wrapped[1]
        return value if found.groupdict().get("quoted") == "true" else Bare(value)


_CDATA = re.compile(r"\s*<!\[CDATA\[(.*)\]\]>\s*", re.DOTALL)
_FIELDS = {
    "NAME": r'(?P<name>[^\s"<>]+)',
    "KEY": r'(?P<key>[^\n"<>]+)',
    "QUOTED": "(?P<quoted>true|false)",
    "><": r">\s*<",
}


def _regex(pattern: str) -> str:
    return re.sub("|".join(_FIELDS), lambda field: _FIELDS[field[0]], re.escape(pattern.strip()))
