"""The constraints that a client writes itself: a regular expression, a choice or a grammar."""

from llguidance.gbnf_to_lark import any_to_lark

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Grammar

from .lark import Lark, either, literal, regex


def rule(lark: Lark, grammar: Grammar) -> str:
    """Raises RejectedError."""
    try:
        if grammar.choices:
            return lark.rule(either(map(literal, grammar.choices)))
        if grammar.regex:
            return lark.rule(regex(_unanchored(grammar.regex)))
        return lark.include(any_to_lark(grammar.rules))
    except RejectedError:
        raise
    except Exception as error:  # The converter from GBNF raises plain ones.
        reason = str(error).partition("\n")[0]
        raise RejectedError("grammar", f"the grammar cannot be read: {reason}") from None


def _unanchored(pattern: str) -> str:
    """It has to match the whole answer anyway."""
    body = pattern.removeprefix("^").removesuffix("$")
    ends_in_escape = (len(body) - len(body.rstrip("\\"))) % 2
    return f"{body}$" if ends_in_escape else body
