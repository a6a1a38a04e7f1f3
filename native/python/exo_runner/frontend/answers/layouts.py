"""How one call is written. In each pattern, NAME stands for the tool's name, and KEY for a key."""

import json
import re
from dataclasses import dataclass
from typing import Any

from .arguments import CUT, UNDECIDED, Bare
from .stops import possible_start

Call = dict[str, Any]

# One that is not closed matches to the end, with its quote as the group.
_JSON_STRING = re.compile(r'(?s)"(?:[^"\\]++|\\.)*+"|(").*')


@dataclass(frozen=True)
class Layout:
    """The arguments stand between a head and a tail. INDEX stands for any number."""

    head: str
    tail: str

    def completed(self, block: str) -> str | None:
        """An unfinished block with CUT and then all that would close it, if that can be told."""
        raise NotImplementedError

    def _closed(self, block: str, strings: re.Pattern[str], quotes: str) -> str | None:
        """For a block that ends within a string."""
        if not (opening := re.search(quotes, outside := strings.sub(_blank, block))):
            return None
        if (len(block) - len(block.rstrip("\\"))) % 2:
            return None  # An escape is half written.
        return block + CUT + opening[0] + self._closers(outside)

    def _closers(self, outside_strings: str) -> str:
        closers = []
        for bracket in re.findall(r"[][(){}]", outside_strings):
            if bracket in _CLOSERS:
                closers.append(_CLOSERS[bracket])
            else:
                del closers[-1:]
        return "".join(reversed(closers)) + self.tail.lstrip("})")


@dataclass(frozen=True)
class JSONLayout(Layout):
    """The arguments are a JSON object."""

    def completed(self, block: str) -> str | None:
        outside = _JSON_STRING.sub(_blank, block)
        if '"' in outside or not block.rstrip().endswith(","):
            return self._closed(block, _JSON_STRING, '"')
        closers = self._closers(outside)
        return f'{block}"{UNDECIDED}"{"" if closers.startswith("]") else ": 0"}{closers}'


@dataclass(frozen=True)
class KeywordLayout(Layout):
    """The arguments are written as in Python."""

    def completed(self, block: str) -> str | None:
        return self._closed(block, _PYTHON_STRING, "[\"']")


@dataclass(frozen=True)
class BraceLayout(Layout):
    """The arguments are like JSON, with bare keys, and with a marker around each string."""

    quote: str

    def completed(self, block: str) -> str | None:
        quote = re.escape(self.quote)
        certain = block[: possible_start(block, [self.quote])]
        return self._closed(certain, re.compile(f"(?s){quote}.*?{quote}|({quote}).*"), quote)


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

    def completed(self, block: str) -> str | None:
        certain = block[: possible_start(block, [self.after, self.after.strip()])]
        return certain + CUT + self.after + self.tail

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
        if self.cdata and value.endswith(CUT) and value.lstrip().startswith(("<", CUT)):
            return UNDECIDED
        if self.cdata and (wrapped := _CDATA.fullmatch(value)):
            return wrapped[1]
        return value if found.groupdict().get("quoted") == "true" else Bare(value)


_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_PYTHON_STRING = re.compile(r"""(?s)"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|(["']).*""")
_CDATA = re.compile(r"\s*<!\[CDATA\[(.*)\]\]>\s*", re.DOTALL)
_FIELDS = {
    "NAME": r'(?P<name>[^\s"<>]+)',
    "KEY": r'(?P<key>[^\n"<>]+)',
    "QUOTED": "(?P<quoted>true|false)",
    "><": r">\s*<",
}


def _blank(string: re.Match[str]) -> str:
    """Of a string, only the opening quote of one that is not closed is left."""
    return string[1] or ""


def _regex(pattern: str) -> str:
    return re.sub("|".join(_FIELDS), lambda field: _FIELDS[field[0]], re.escape(pattern.strip()))
