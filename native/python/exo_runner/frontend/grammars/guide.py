"""Computes the token masks of a grammar."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from msgspec.structs import replace
from numpy.typing import NDArray

from exo_runner.frontend.chat import Chat
from exo_runner.frontend.language import Language
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Prompt

from . import trial, vocabulary
from .answer import grammar

# Parser items: each optional property takes four. llguidance still limits a step's work.
_MAX_ITEMS_IN_ROW = 20_000


class Guide:
    """Its state depends only on the tokens so far, so a replay restores it."""

    def __init__(self, prompt: Prompt, chat: Chat | None, language: Language) -> None:
        """Raises RejectedError."""
        self._language = language
        self._field = _field_of(prompt)
        try:
            self._matcher = _compiled(
                grammar(prompt, chat, language.template), language
            ).deep_copy()
        except _UnusableError as error:
            self._field = _culprit(prompt, chat, language)
            raise self._unenforceable(str(error)) from None
        beginning = language.continuation(chat.beginning) if chat else []
        if beginning and not self._matcher.consume_tokens(beginning):
            raise RejectedError("messages", f"the answer's beginning breaks the {self._field}")

    @property
    def complete(self) -> bool:
        """Whether nothing can follow."""
        return self._matcher.is_stopped()

    def allowed(self, drafts: Iterable[int] = ()) -> Iterator[NDArray[np.bool_]]:
        """What may come next, and after each draft token for as long as those may come."""
        allowed = self._allowed(self._matcher)
        yield allowed
        ahead = None
        for draft in drafts:
            if not allowed[draft] or draft in self._language.end_tokens:
                return
            ahead = ahead or self._matcher.deep_copy()
            ahead.consume_token(draft)
            if ahead.is_stopped():
                return
            allowed = self._allowed(ahead)
            yield allowed

    def take(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check(self._matcher)

    def _allowed(self, matcher: LLMatcher) -> NDArray[np.bool_]:
        mask = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        self._check(matcher)
        size = self._language.vocabulary_size
        allowed = np.unpackbits(mask, count=size, bitorder="little").view(np.bool_)
        allowed[self._language.known_end_tokens] = matcher.is_accepting()
        return allowed

    def _check(self, matcher: LLMatcher) -> None:
        if matcher.is_error():
            raise self._unenforceable(matcher.get_error().partition("\n")[0])

    def _unenforceable(self, reason: str) -> RejectedError:
        reason = reason.replace("NoExtensionBias", "no token satisfies it")
        return RejectedError(self._field, f"the {self._field} cannot be enforced: {reason}")


class _UnusableError(Exception):
    pass


@functools.lru_cache(maxsize=32)
def _compiled(text: str, language: Language) -> LLMatcher:
    """Callers must copy the result. It is cached, since clients repeat schemas and tools."""
    if flaw := trial.flaw(text):
        raise _UnusableError(flaw)
    limits = LLParserLimits(max_items_in_row=_MAX_ITEMS_IN_ROW, verbose_errors=False)
    matcher = LLMatcher(vocabulary.of(language), text, log_level=0, limits=limits)
    matcher.compute_bitmask()
    if matcher.is_error():
        raise _UnusableError(matcher.get_error().partition("\n")[0])
    return matcher


def _field_of(prompt: Prompt) -> str:
    return "grammar" if prompt.grammar else "schema" if prompt.schema else "tools"


def _culprit(prompt: Prompt, chat: Chat | None, language: Language) -> str:
    if (prompt.schema or prompt.grammar) and prompt.tools:
        alone = grammar(replace(prompt, tools=[]), chat, language.template)
        return _field_of(prompt) if trial.flaw(alone) else "tools"
    return _field_of(prompt)
