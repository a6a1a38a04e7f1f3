"""The constraints that a client writes itself: a regular expression, a choice or a grammar."""

from llguidance.gbnf_to_lark import is_lark_syntax

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Grammar

from . import trial
from .lark import Lark, either, literal, regex


def rule(lark: Lark, grammar: Grammar) -> str:
    """Raises RejectedError."""
    if grammar.choices:
        return lark.rule(either(map(literal, grammar.choices)))
    if grammar.regex:
        return lark.rule(regex(_unanchored(grammar.regex)))
    rules = grammar.rules.removeprefix("\ufeff")  # Clients pass on a file as they read it.
    try:
        return lark.include(rules if is_lark_syntax(rules) else trial.as_lark(rules))
    except ValueError as error:
        raise RejectedError("grammar", f"the grammar cannot be read: {error}") from None


def _unanchored(pattern: str) -> str:
    """It has to match the whole answer anyway."""
    body = pattern.removeprefix("^").removesuffix("$")
    ends_in_escape = (len(body) - len(body.rstrip("\\"))) % 2
    return f"{body}$" if ends_in_escape else body
