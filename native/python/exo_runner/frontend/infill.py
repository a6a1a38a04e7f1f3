"""Fill in the middle: the prompt from which a model writes what belongs at an editor's cursor."""

import functools
from dataclasses import dataclass

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Infill

from . import tokenizing
from .language import Language


@dataclass(frozen=True)
class _Markers:
    prefix: str
    suffix: str
    middle: str = ""
    suffix_first: bool = False

    @property
    def all(self) -> list[str]:
        return list(filter(None, (self.prefix, self.suffix, self.middle)))


def _named(pattern: str, *, suffix_first: bool = False) -> _Markers:
    prefix, suffix, middle = map(pattern.format, ("prefix", "suffix", "middle"))
    return _Markers(prefix, suffix, middle, suffix_first)


_DEEPSEEK = "<\uff5cfim\u2581{}\uff5c>".format
_FAMILIES = (
    _named("<|fim_{}|>"),  # Qwen, Granite 4, CodeGemma
    _named("<fim_{}>"),  # StarCoder, Granite Code
    _named("<fim-{}>"),  # SantaCoder
    _named("<|code_{}|>"),  # GLM
    _named("<[fim-{}]>", suffix_first=True),  # Seed-Coder
    _Markers(_DEEPSEEK("begin"), _DEEPSEEK("hole"), _DEEPSEEK("end")),
    _Markers("\u2581<PRE>", "\u2581<SUF>", "\u2581<MID>"),  # Code Llama
    _Markers("[PREFIX]", "[SUFFIX]", suffix_first=True),  # Codestral
)
_FILE_SEPARATORS = ("<|file_sep|>", "<file_sep>", "<|file_separator|>")
# An instruction-tuned copy lists only the end of a turn, though the middle ends with one of these.
_ENDS = (
    *("<|endoftext|>", "<|end_of_text|>", "\u2581<EOT>", "<|fim_pad|>", "<fim_pad>", "<fim-pad>"),
    *("<|repo_name|>", "<repo_name>", "<|reponame|>", "<|filename|>", *_FILE_SEPARATORS),
)


def encode(prefix: str, infill: Infill, language: Language) -> list[int]:
    """Raises RejectedError. Code that spells one of the markers stays code."""
    markers, escape = _markers(language), language.template.control_tokens.escape
    # Escaping can make a text 20 times as long, and holds up every other thread meanwhile.
    tokenizing.reject_oversized_chat(prefix + raw_text(infill), language, "input")
    parts = [markers.prefix + escape(prefix), markers.suffix + escape(infill.suffix)]
    if markers.suffix_first:
        parts.reverse()
    added = language.tokenizer.get_added_vocab()
    separator = next((each for each in _FILE_SEPARATORS if each in added), "\n\n")
    # Other files come first, so that they stay in the prefix cache while the user types.
    files = [f"{separator}{escape(file.name)}\n{escape(file.text)}" for file in infill.files]
    text = "".join([*files, f"{separator}\n" if files else "", *parts, markers.middle])
    return tokenizing.checked(tokenizing.piece(text, language, add_special=True), language, "input")


def raw_text(infill: Infill) -> str:
    """All that a client has sent beside the prefix."""
    return infill.suffix + "".join(file.name + file.text for file in infill.files)


@functools.cache
def end_tokens(language: Language) -> frozenset[int]:
    added = language.tokenizer.get_added_vocab()
    return frozenset(added[each] for each in (*_ENDS, *_markers(language).all) if each in added)


def _markers(language: Language) -> _Markers:
    added = language.tokenizer.get_added_vocab()
    for markers in _FAMILIES:
        if all(each in added for each in markers.all):
            return markers
    raise RejectedError("suffix", "this model has no tokens for filling in the middle")


class Dedent:
    """Ends the middle at the first later line that is indented by less than so many characters."""

    def __init__(self, least: int) -> None:
        self.found = False
        self._least = least
        self._indent: int | None = None  # Of a line that is blank so far.

    def feed(self, text: str) -> str:
        for place, character in enumerate(text):
            if character == "\n":
                self._indent = 0
            elif self._indent is not None and character in " \t\r":
                self._indent += 1
            elif self._indent is not None and self._indent < self._least:
                self.found = True
                return text[:place]
            else:
                self._indent = None
        return text
