"""The grammar of a whole answer, reasoning included, from a request's constraints."""

import re

from exo_runner.frontend import schemas
from exo_runner.frontend.answers.formats import HARMONY, CallFormat
from exo_runner.frontend.answers.layouts import TagLayout
from exo_runner.frontend.answers.reasoning_format import ReasoningFormat
from exo_runner.frontend.chat import Chat
from exo_runner.frontend.template import Template
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Prompt, Tool

from . import given
from .lark import ANY_TEXT, SPACE, Lark, either, literal
from .tidying import json_rule, tidy
from .values import Arguments


def grammar(prompt: Prompt, chat: Chat | None, template: Template) -> str:
    """Raises RejectedError for constraints that the model's format cannot enforce."""
    lark, reasoning_format = Lark(), template.reasoning_format
    if chat is None:
        return lark.text(_constrained(lark, prompt))
    choices = _choices(lark, prompt, template)
    if reasoning_format and chat.reasoning:
        return lark.text(f"{_reasoning(lark, reasoning_format)} {choices}")
    if reasoning_format and chat.may_reason:
        opening = lark.until(reasoning_format.opener, SPACE)
        return lark.text(f"({opening} {_reasoning(lark, reasoning_format)})? {choices}")
    return lark.text(choices)


def _reasoning(lark: Lark, reasoning_format: ReasoningFormat) -> str:
    following = literal(reasoning_format.envelope.next_header) if reasoning_format.envelope else ""
    return f"{lark.until(reasoning_format.closer)} {following}"


def _choices(lark: Lark, prompt: Prompt, template: Template) -> str:
    """All that follows the reasoning."""
    envelope = template.reasoning_format.envelope if template.reasoning_format else None
    header = f"{SPACE} {literal(envelope.answer_header)}" if envelope else ""
    answer = f"{header} {_constrained(lark, prompt)}" if prompt.schema or prompt.grammar else ""
    if not prompt.tools:
        return answer

    calls = template.calls
    free = lark.without(calls.opener) if calls.opener else ANY_TEXT
    if prompt.tool_use == "none":
        return answer or f"{header} {free}"
    block = _block(lark, prompt, calls)
    if calls is HARMONY:
        text = answer or f"{header} {free}"
        return block if prompt.tool_use == "required" else either([block, text])

    several = calls.closer and calls.joiner is None and not prompt.single_call
    opened = f"{SPACE} {literal(calls.opener)} {block}"
    only_calls = f"{header} ({opened}){'+' if several else ''}"
    if prompt.tool_use == "required":
        return only_calls
    if answer:
        return either([only_calls, answer])
    text = _without_bare_calls(lark, calls)
    after_text = f"{lark.until(calls.opener, text)} {block}"
    if calls.closer:
        return f"{header} ({after_text})* {text}"
    bare = [f"{SPACE} {block}"] if calls.bare else []
    return f"{header} {either([after_text, text, *bare])}"


def _without_bare_calls(lark: Lark, calls: CallFormat) -> str:
    """Text in which no call gets past the grammar by leaving its opener out."""
    if not calls.bare:
        return ANY_TEXT
    before = ANY_TEXT if calls.bare.end else r"/\s*/"
    return lark.terminal(f"{ANY_TEXT} & ~({before} {literal(calls.bare.start)} {ANY_TEXT})")


def _constrained(lark: Lark, prompt: Prompt) -> str:
    """The answer's text."""
    if prompt.grammar:
        return given.rule(lark, prompt.grammar)
    try:
        schema = schemas.parse(prompt.schema, "schema", "the schema")
        return f"{SPACE} {lark.rule(json_rule(tidy(schema, strict=True), lenient=False))}"
    except RecursionError:
        raise RejectedError("schema", "the schema is nested too deeply") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise RejectedError("schema", f"the schema cannot be enforced: {error}") from None


def _block(lark: Lark, prompt: Prompt, calls: CallFormat) -> str:
    """What follows an opener."""
    tools = [tool for tool in prompt.tools if not prompt.callable or tool.name in prompt.callable]
    forced = prompt.tool_use == "required"
    call = lark.rule(either(_call(lark, tool, calls, forced=forced) for tool in tools))
    if calls.joiner is not None and not prompt.single_call:
        call = f"{call} ({literal(calls.joiner)} {call})*"
    first, last = calls.brackets
    return lark.rule(f"{literal(first)} {call} {literal(last + calls.closer)}")


def _call(lark: Lark, tool: Tool, calls: CallFormat, *, forced: bool) -> str:
    if (layout := calls.layout) is None:
        raise RejectedError(
            "tools" if tool.strict else "tool_choice",
            "this model's format for calls cannot be enforced: leave the choice of tools to it, "
            "with none that is strict, and no schema beside them",
        )
    if not re.fullmatch(calls.names, tool.name):
        raise RejectedError("tools", f"this model's calls cannot have the name {tool.name!r}")
    try:
        enforced = forced or tool.strict
        schema = tidy(schemas.parameters_of(tool), strict=tool.strict) if enforced else {}
        arguments = Arguments(lark, schema, lenient=not tool.strict).rule(layout)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise RejectedError("tools", f"the tool {tool.name} cannot be enforced: {error}") from None

    parts = [literal(part.replace("NAME", tool.name)) for part in layout.head.split("INDEX")]
    head, tail = " /[0-9]{1,4}/ ".join(parts), literal(layout.tail)
    if isinstance(layout, TagLayout):
        return f"{SPACE} {head} {SPACE} {arguments} {SPACE} {tail} {SPACE}"
    return f"{head} {arguments} {tail}"
