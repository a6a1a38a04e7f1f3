"""What a job writes: which tokens it may add, and what each of them releases."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Prompt

from .answers.reader import Reader, Release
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
        self.over = False
        self.reasoning_tokens = 0
        self._prompt = prompt
        self._language = language
        self._opens_text = chat is not None and not chat.beginning
        self._reader = _reader(prompt, chat, language)
        self._guide = _guide(prompt, chat, language)
        self._forced: list[int] = []

    @property
    def stop_string(self) -> str | None:
        return self._reader.stop_string

    def spell(self, token: int) -> bytes:
        return self._language.spell(token, self._opens_text)

    @property
    def most_drafts(self) -> int:
        """No token is forced at so many positions beyond the next."""
        if not self._prompt.thinking_budget:
            return sys.maxsize
        left = self._prompt.thinking_budget - self.reasoning_tokens
        if left > 0:
            return left - 1
        return 0 if self._forced or self._reader.reasoning else sys.maxsize

    def allowed(self, drafts: Iterable[int] = ()) -> Iterator[NDArray[np.bool_]]:
        """The tokens that may come next, and after each draft. Beyond its end, any may come."""
        if self._forced:
            yield np.arange(self._language.vocabulary_size) == self._forced[0]
        elif self._guide:
            yield from self._guide.allowed(drafts)

    def add(self, token: int, *, last: bool) -> Release:
        """With `last`, there is no room for another. Raises RejectedError."""
        release, reader = Release(), self._reader
        ends = token in self._language.end_tokens
        if not ends:
            was_reasoning = reader.reasoning
            reader.feed(self.spell(token), release)
            self._opens_text = False
            self.reasoning_tokens += was_reasoning or reader.reasoning
            self._keep_to_budget()
        if not ends and self._guide:
            self._guide.take(token)
            ends = self._guide.complete
        if ends or last:
            reader.end(release, cut_short=not ends)
        if self._prompt.schema and reader.stop_string:  # It would pass for a whole answer.
            raise RejectedError("stop", "a stop string cut the JSON short: leave it out")
        self.over = ends or reader.over
        return release

    def cut_short(self) -> Release:
        release = Release()
        self._reader.end(release, cut_short=True)
        return release

    def _keep_to_budget(self) -> None:
        del self._forced[:1]
        spent = 0 < self._prompt.thinking_budget <= self.reasoning_tokens
        may_close = self._reader.reasoning and not self._reader.within_character
        if spent and may_close and not self._forced:
            thoughts = self._language.template.thoughts
            assert thoughts is not None
            self._forced = self._language.continuation(thoughts.closer)


def _check_choice(prompt: Prompt) -> None:
    if prompt.tool_use == "required" and not prompt.tools:
        raise RejectedError("tool_choice", "a call is required, but there are no tools")
    if unknown := set(prompt.callable) - {tool.name for tool in prompt.tools}:
        raise RejectedError("tool_choice", f"there is no tool named {min(unknown)}")


def _reader(prompt: Prompt, chat: Chat | None, language: Language) -> Reader:
    if chat is None or prompt.benchmark:
        return Reader(None, prompt.stop)
    template = language.template
    calls = template.calls if prompt.tools and prompt.tool_use != "none" else None
    if not (template.thoughts or calls or prompt.schema):
        return Reader(None, prompt.stop)
    # A string in the answer's JSON may hold anything.
    sections = Sections(
        template.thoughts, calls, reasoning=chat.reasoning, calls_in_text=not prompt.schema
    )
    reader = Reader(
        sections,
        prompt.stop,
        Toolbox(prompt.tools, calls) if calls else None,
        single_call=prompt.single_call,
        trims_start=bool(prompt.schema) or chat.may_reason,
    )
    reader.skip(chat.beginning)
    return reader


def needs_grammar(prompt: Prompt) -> bool:
    limits_calls = prompt.tool_use or prompt.callable or any(tool.strict for tool in prompt.tools)
    return bool(prompt.schema or (prompt.tools and limits_calls))


def _guide(prompt: Prompt, chat: Chat | None, language: Language) -> "Guide | None":
    if not needs_grammar(prompt):
        return None
    from .grammars.guide import Guide  # A runner that enforces nothing never loads llguidance.

    return Guide(prompt, chat, language)
