"""A job's answer: which tokens it may add, and what output each of them produces."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Prompt

from . import infill
from .answers.delta import Delta
from .answers.parser import Parser
from .answers.sections import Sections
from .answers.toolbox import Toolbox
from .chat import Chat
from .language import Language

if TYPE_CHECKING:
    from .grammars.guide import Guide


class Answer:
    """Its state depends only on the prompt and the tokens so far, so a replay restores it."""

    def __init__(self, prompt: Prompt, chat: Chat | None, language: Language) -> None:
        """Without a `chat`, it continues a plain text. Raises RejectedError."""
        _check_choice(prompt)
        _check_endings(prompt, language)
        # The tokens that end it. Those of the model itself have no text, even if they are ignored.
        self.end_tokens = {*(() if prompt.ignore_eos else language.end_tokens), *prompt.stop_tokens}
        if prompt.infill:
            self.end_tokens |= infill.end_tokens(language)
        self.over = False
        self.reasoning_tokens = 0
        self._prompt = prompt
        self._language = language
        self._opens_text = chat is not None and not chat.beginning
        self._parser = _parser(prompt, chat, language)
        self._guide = _guide(prompt, chat, language)
        self._forced: list[int] = []
        self._dedent = infill.Dedent(prompt.infill.min_indent) if prompt.infill else None
        self._length = 0

    @property
    def stop_string(self) -> str | None:
        return self._parser.stop_string

    def token_bytes(self, token: int) -> bytes:
        return self._language.token_bytes(token, self._opens_text)

    @property
    def max_drafts(self) -> int:
        """How many draft tokens fit before the thinking budget may force a token."""
        if not self._prompt.thinking_budget:
            return sys.maxsize
        left = self._prompt.thinking_budget - self.reasoning_tokens
        if left > 0:
            return left - 1
        return 0 if self._forced or self._parser.reasoning else sys.maxsize

    def allowed(self, drafts: Iterable[int] = ()) -> Iterator[NDArray[np.bool_]]:
        """Masks for the next position and after each draft. Later positions are unconstrained."""
        if self._forced:
            yield np.arange(self._language.vocabulary_size) == self._forced[0]
        elif self._guide:
            yield from self._guide.allowed(drafts)

    def add(self, token: int, *, last: bool) -> Delta:
        """`last` means that the token limit is reached. Raises RejectedError."""
        delta, parser = Delta(), self._parser
        ends = token in self.end_tokens
        self._length += 1
        parser.allow_stops(allowed=self._length > self._prompt.min_tokens)
        if not ends and token not in self._language.end_tokens:
            was_reasoning = parser.reasoning
            parser.feed(self.token_bytes(token), delta)
            self._opens_text = False
            self.reasoning_tokens += was_reasoning or parser.reasoning
            self._keep_to_budget()
        if not ends and self._guide:
            self._guide.take(token)
            ends = self._guide.complete
        if ends or last:
            parser.end(delta, cut_short=not ends)
        if self._prompt.schema and parser.stop_string:  # It would look complete.
            raise RejectedError("stop", "a stop string cut the JSON short: leave it out")
        if self._dedent:
            delta.text = self._dedent.feed(delta.text)
        self.over = ends or parser.over or bool(self._dedent and self._dedent.found)
        return delta

    def cut_short(self) -> Delta:
        delta = Delta()
        self._parser.end(delta, cut_short=True)
        return delta

    def _keep_to_budget(self) -> None:
        del self._forced[:1]
        spent = 0 < self._prompt.thinking_budget <= self.reasoning_tokens
        may_close = self._parser.reasoning and not self._parser.within_character
        if spent and may_close and not self._forced:
            reasoning_format = self._language.template.reasoning_format
            assert reasoning_format is not None
            self._forced = self._language.continuation(reasoning_format.closer)


def _check_choice(prompt: Prompt) -> None:
    if prompt.tool_use == "required" and not prompt.tools:
        raise RejectedError("tool_choice", "a call is required, but there are no tools")
    if unknown := set(prompt.callable) - {tool.name for tool in prompt.tools}:
        raise RejectedError("tool_choice", f"there is no tool named {min(unknown)}")


def _check_endings(prompt: Prompt, language: Language) -> None:
    if not language.knows(prompt.stop_tokens):
        raise RejectedError("stop_token_ids", "one of them is no token of this model")
    for field, given in [
        ("ignore_eos", prompt.ignore_eos),
        ("min_tokens", prompt.min_tokens),
        ("stop_token_ids", prompt.stop_tokens),
    ]:
        if given and needs_grammar(prompt):
            raise RejectedError(field, "a schema, grammar or forced call decides where it ends")


def _parser(prompt: Prompt, chat: Chat | None, language: Language) -> Parser:
    if chat is None or prompt.benchmark:
        return Parser(None, prompt.stop)
    template = language.template
    calls = template.calls if prompt.tools and prompt.tool_use != "none" else None
    constrained = bool(prompt.schema or prompt.grammar)
    if not (template.reasoning_format or calls or constrained):
        return Parser(None, prompt.stop)
    # A string in the answer's JSON may hold anything.
    sections = Sections(
        template.reasoning_format, calls, reasoning=chat.reasoning, calls_in_text=not constrained
    )
    parser = Parser(
        sections,
        prompt.stop,
        Toolbox(prompt.tools, calls) if calls else None,
        single_call=prompt.single_call,
        stream_calls=prompt.stream_calls,
        trims_start=bool(prompt.schema) or chat.may_reason,
    )
    parser.skip(chat.beginning)
    return parser


def needs_grammar(prompt: Prompt) -> bool:
    limits_calls = prompt.tool_use or prompt.callable or any(tool.strict for tool in prompt.tools)
    return bool(prompt.schema or prompt.grammar or (prompt.tools and limits_calls))


def _guide(prompt: Prompt, chat: Chat | None, language: Language) -> "Guide | None":
    if not needs_grammar(prompt):
        return None
    from .grammars.guide import Guide  # A runner that enforces nothing never loads llguidance.

    return Guide(prompt, chat, language)
