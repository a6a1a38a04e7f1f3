"""Turns a conversation into the text that the model continues."""

import datetime
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Message, Prompt, ToolCall

from . import declarations, schemas, turns
from .answers import formats, reasoning_format
from .control_tokens import unescape
from .template import Template, Turn

_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# Where this holds, the template of GPT-OSS hides the type of an array's items.
_LONG_ITEM_TYPE = re.compile(r"inner_type\s*\|\s*length\s*>\s*50")
# Here it fails unless the default is a string.
_BARE_DEFAULT = re.compile(r"\+\s*(param_spec\.default)(?=\s*-?}})")
# It was trained with three efforts, and cannot stop reasoning.
_HARMONY_EFFORTS = {"none": "low", "minimal": "low", "xhigh": "high"}

_BROKEN_TEMPLATE = (
    "its chat template is broken, so restore chat_template.jinja, or else tokenizer_config.json, "
    "and load the model again"
)

_TOOLS_GUIDE = """You can use these tools:
{tools}

To use one, write its name and arguments as JSON, like this:
{example}"""


@dataclass(frozen=True)
class Chat:
    """The model's turn begins after `context`, and the client wrote its beginning.

    What came from the client is escaped, as `control_tokens` does it.
    """

    context: str
    escaped_beginning: str
    # Whether the context ends inside the reasoning, and if not, whether the model may open that.
    reasoning: bool
    may_reason: bool

    @property
    def text(self) -> str:
        return self.context + self.escaped_beginning

    @property
    def beginning(self) -> str:
        return unescape(self.escaped_beginning)


def render(prompt: Prompt, template: Template) -> Chat:
    """Raises RejectedError."""
    if not prompt.messages:
        raise RejectedError("messages", "there are no messages")
    if flaw := template.syntax_error or (template.drops_user and "it leaves the messages out"):
        raise RejectedError("model", f"{_BROKEN_TEMPLATE}: {flaw}")
    messages, beginning = prompt.messages, ""
    if messages[-1].role == "assistant" and not messages[-1].calls:
        messages, beginning = messages[:-1], _escaped_beginning(messages[-1].content, template)
    context = _apply(template, [_escaped(message, template) for message in messages], prompt)
    if beginning and not template.exists:
        context += " "

    if not (syntax := template.reasoning_format):
        return Chat(context, beginning, reasoning=False, may_reason=False)
    reasoning = context.rstrip().endswith(syntax.opener)
    if reasoning and beginning.startswith(syntax.opener):
        beginning = beginning.removeprefix(syntax.opener)
    elif reasoning and beginning:
        beginning = syntax.to_answer + beginning
    elif syntax.envelope and beginning and not beginning.startswith(syntax.opener):
        beginning = syntax.envelope.answer_header + beginning
    closed = context.rstrip().endswith(syntax.closer) or _thinking(prompt) is False
    return Chat(context, beginning, reasoning, may_reason=template.reasons and not closed)


def raw_text(prompt: Prompt) -> str:
    """The conversation's text without the template, which often takes quadratic time."""
    texts = [text for tool in prompt.tools for text in (tool.description, tool.parameters)]
    for message in prompt.messages:
        texts += [message.name, message.content]
        texts += [text for call in message.calls for text in (call.name, call.arguments)]
    return "".join(texts)


def _inline_reasoning(content: str, template: Template) -> tuple[str, str, str] | None:
    """Splits an assistant's text that opens with reasoning into (reasoning, closer, rest)."""
    syntax = template.reasoning_format
    if not syntax or not content.lstrip().startswith(syntax.opener):
        return None
    return content.lstrip().removeprefix(syntax.opener).partition(syntax.closer)


def _escaped_beginning(content: str, template: Template) -> str:
    escape = template.control_tokens.escape
    if not template.reasoning_format or not (inline := _inline_reasoning(content, template)):
        return escape(content)
    reasoning, closer, rest = inline
    return template.reasoning_format.opener + escape(reasoning) + closer + escape(rest)


def _escaped(message: Message, template: Template) -> Message:
    """Escapes a message. Inline reasoning moves to its field, since escaping would hide it."""
    escape, escape_json = template.control_tokens.escape, template.control_tokens.escape_json
    content, reasoning = message.content, message.reasoning
    inline = _inline_reasoning(content, template) if message.role == "assistant" else None
    if inline and inline[1] and not reasoning:
        content, reasoning = inline[2].lstrip("\n"), inline[0].strip("\n")
    calls = [
        ToolCall(escape(call.name), escape_json(call.arguments), call.id and escape(call.id))
        for call in message.calls
    ]
    name, call_id = escape(message.name), escape(message.call_id)
    return Message(message.role, escape(content), name, escape(reasoning), calls, call_id)


def _apply(template: Template, messages: list[Message], prompt: Prompt) -> str:
    """A template that refuses the turns gets them again in a plainer form."""
    errors = []
    for given, options in _forms(messages, prompt, template):
        try:
            return template.render(given, **options)
        except Exception as error:
            errors.append(unescape(str(error)))
    raise RejectedError("messages", f"the model's chat template failed: {errors[0]}")


def _forms(
    messages: list[Message], prompt: Prompt, template: Template
) -> Iterator[tuple[list[Turn], dict[str, object]]]:
    """The turns and the options that the template may get, the most faithful first."""
    options = _thinking_switches(prompt, template) | _patched(prompt, template.source)
    has_calls = prompt.tools or any(m.calls or m.role == "tool" for m in messages)
    own = template.own_calls if has_calls else None
    escape, escape_json = template.control_tokens.escape, template.control_tokens.escape_json
    escaped = [
        replace(
            t,
            name=escape(t.name),
            description=escape(t.description),
            parameters=escape_json(t.parameters),
        )
        for t in prompt.tools
    ]
    tools = declarations.of(escaped, template)

    # Many templates take only one system message at the start.
    leading = list(itertools.takewhile(lambda message: message.role == "system", messages))
    system = ["\n".join(message.content for message in leading if message.content)]
    if tools and own and template.shows_tools:
        options["tools"] = [{"type": "function", "function": tool} for tool in tools]
    elif tools:
        system.append(_tools_guide(tools, own))
    if prompt.schema:
        system.append(escape(_schema_guide(prompt.schema)))
    messages = turns.with_later_system_messages(messages[len(leading) :], template, own)
    # mlx-lm's Python templates attach the tools to a system message.
    if any(system) or (tools and not template.source):
        messages.insert(0, Message("system", "\n\n".join(filter(None, system))))

    if own:
        given = turns.with_own_calls(messages, own, as_text=template.wants_argument_text)
        yield from ((each, options) for each in _ever_plainer(given, template))
    # Some templates refuse a result whose call a client has trimmed away.
    yield from (
        (each, options) for each in _ever_plainer(turns.with_written_calls(messages), template)
    )


def _ever_plainer(given: list[Turn], template: Template) -> Iterator[list[Turn]]:
    if given and given[0]["role"] == "system" and template.drops_system:
        given = turns.without_system(given)
    yield given
    yield turns.alternating(given)
    yield turns.without_system(given)


def _tools_guide(tools: list[dict[str, object]], own: formats.CallFormat | None) -> str:
    listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
    form = own or formats.JSON
    assert form.layout is not None
    call = form.head_of("the tool's name") + '{"parameter": "value"}'
    guide = _TOOLS_GUIDE.format(
        tools=listed, example=form.opener + call + form.layout.tail + form.closer
    )
    return guide if own else f"{guide}\nIts result comes back inside <tool_response> tags."


def _schema_guide(schema: str) -> str:
    """A grammar cannot tell the model what the members mean. Shown a bare schema, it copies it."""
    if schemas.parse(schema, "schema", "the schema") == {"type": "object"}:
        return "Give your answer as a JSON object."
    return f"Give your answer as JSON that satisfies this schema:\n{schema}"


def _thinking(prompt: Prompt) -> bool | None:
    if prompt.thinking is None and prompt.reasoning_effort:
        return prompt.reasoning_effort != "none"
    return prompt.thinking


def _thinking_switches(prompt: Prompt, template: Template) -> dict[str, object]:
    if (thinking := _thinking(prompt)) is None:
        return {}
    effort = prompt.reasoning_effort or ("medium" if thinking else "none")
    if template.reasoning_format is reasoning_format.HARMONY:
        effort = _HARMONY_EFFORTS.get(effort, effort) if thinking else "low"
    # mlx-lm's templates in Python refuse any name that they do not know.
    others = {"thinking": thinking, "reasoning_effort": effort}
    return {"enable_thinking": thinking} | {k: v for k, v in others.items() if k in template.source}


def _patched(prompt: Prompt, source: str) -> dict[str, object]:
    """An attempt after midnight must see the same prompt as the first.

    A template's clock cannot be injected, so its calls to the clock are rewritten.
    """
    patched = _LONG_ITEM_TYPE.sub("false", source)
    patched = _BARE_DEFAULT.sub(r"+ (\1 if \1 is string else \1|tojson)", patched)
    if prompt.date:
        date = datetime.date.fromisoformat(prompt.date)
        patched = _CLOCK_CALL.sub(lambda call: repr(date.strftime(call[2])), patched)
    return {} if patched == source else {"chat_template": patched}
