"""Turns a conversation into the text that the model continues."""

import datetime
import json
import re
from dataclasses import dataclass

from . import schemas, turns
from .protocol import Message, Prompt, RejectedError
from .template import Template, Turn

_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# Where this holds, the template of GPT-OSS hides the type of an array's items.
_LONG_ITEM_TYPE = re.compile(r"inner_type\s*\|\s*length\s*>\s*50")

_TOOLS_GUIDE = """You can use these tools:
{tools}

To use one, write its name and arguments as JSON, like this:
<tool_call>
{{"name": "the tool's name", "arguments": {{"parameter": "value"}}}}
</tool_call>
Its result comes back inside <tool_response> tags."""


@dataclass(frozen=True)
class Chat:
    """The model's turn begins after `context`, and the client wrote its `beginning`."""

    context: str
    beginning: str
    # Whether the context ends inside the reasoning, and if not, whether the model may open that.
    reasoning: bool
    may_reason: bool

    @property
    def text(self) -> str:
        return self.context + self.beginning


def render(prompt: Prompt, template: Template) -> Chat:
    """Raises RejectedError."""
    if not prompt.messages:
        raise RejectedError("messages", "there are no messages")
    messages, beginning = prompt.messages, ""
    if messages[-1].role == "assistant" and not messages[-1].calls:
        messages, beginning = messages[:-1], messages[-1].content
    context = _apply(template, *_prepare(messages, prompt, template))
    if beginning and not template.exists:
        context += " "

    if not (thoughts := template.thoughts):
        return Chat(context, beginning, reasoning=False, may_reason=False)
    reasoning = context.rstrip().endswith(thoughts.opener)
    if reasoning and beginning.lstrip().startswith(thoughts.opener):
        beginning = beginning.lstrip().removeprefix(thoughts.opener)
    elif reasoning and beginning:
        beginning = thoughts.to_answer + beginning
    elif thoughts.envelope and beginning:
        beginning = thoughts.envelope.answer_header + beginning
    closed = context.rstrip().endswith(thoughts.closer) or _thinking(prompt) is False
    return Chat(context, beginning, reasoning, may_reason=template.reasons and not closed)


def gist(prompt: Prompt) -> str:
    """The texts that a template shows. Many take quadratic time to put them together."""
    texts = [text for tool in prompt.tools for text in (tool.description, tool.parameters)]
    for message in prompt.messages:
        texts += [message.name, message.content]
        texts += [text for call in message.calls for text in (call.name, call.arguments)]
    return "".join(texts)


def _prepare(
    messages: list[Message], prompt: Prompt, template: Template
) -> tuple[list[Turn], dict[str, object]]:
    """The turns and the options that the template gets."""
    options = _thinking_switches(prompt, template.source) | _mended(prompt, template.source)
    has_calls = prompt.tools or any(m.calls or m.role == "tool" for m in messages)
    own = template.own_calls if has_calls else None
    tools = _declarations(prompt)

    # Many templates take only one system message, and only at the start.
    system = ["\n".join(m.content for m in messages if m.role == "system" and m.content)]
    if tools and own:
        options["tools"] = [{"type": "function", "function": tool} for tool in tools]
    elif tools:
        listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
        system.append(_TOOLS_GUIDE.format(tools=listed))
    if prompt.schema:
        system.append(_schema_guide(prompt.schema))
    messages = [message for message in messages if message.role != "system"]
    # The templates in Python hang the tools on a system message.
    if any(system) or (tools and not template.source):
        messages.insert(0, Message("system", "\n\n".join(filter(None, system))))

    if own:
        return turns.with_own_calls(messages, own, as_text=template.wants_argument_text), options
    return turns.with_written_calls(messages), options


def _schema_guide(schema: str) -> str:
    """A grammar cannot tell the model what the members mean. Shown a bare schema, it copies it."""
    if schemas.parse(schema, "schema", "the schema") == {"type": "object"}:
        return "Give your answer as a JSON object."
    return f"Give your answer as JSON that satisfies this schema:\n{schema}"


def _declarations(prompt: Prompt) -> list[dict[str, object]]:
    """Templates take each of these keys for granted."""
    declarations: list[dict[str, object]] = []
    for tool in prompt.tools:
        parameters = schemas.parameters_of(tool)
        parameters.setdefault("properties", {})
        declarations.append(
            {"name": tool.name, "description": tool.description, "parameters": parameters}
        )
    return declarations


def _apply(template: Template, given: list[Turn], options: dict[str, object]) -> str:
    """A template that refuses the turns gets them again in a plainer form."""
    if given and given[0]["role"] == "system" and template.drops_system:
        given = turns.without_system(given)
    errors = []
    for plainer in (list, turns.alternating, turns.without_system):
        try:
            return template.render(plainer(given), **options)
        except Exception as error:
            errors.append(error)
    raise RejectedError("messages", f"the model's chat template failed: {errors[0]}")


def _thinking(prompt: Prompt) -> bool | None:
    if prompt.thinking is None and prompt.reasoning_effort:
        return prompt.reasoning_effort != "none"
    return prompt.thinking


def _thinking_switches(prompt: Prompt, source: str) -> dict[str, object]:
    if (thinking := _thinking(prompt)) is None:
        return {}
    effort = prompt.reasoning_effort or ("medium" if thinking else "none")
    # mlx-lm's templates in Python refuse any name that they do not know.
    others = {"thinking": thinking, "reasoning_effort": effort}
    return {"enable_thinking": thinking} | {k: v for k, v in others.items() if k in source}


def _mended(prompt: Prompt, source: str) -> dict[str, object]:
    """An attempt after midnight must see the same prompt as the first.

    A template takes only plain data, so its clock cannot be replaced. Its calls to it can.
    """
    mended = _LONG_ITEM_TYPE.sub("false", source)
    if prompt.date:
        date = datetime.date.fromisoformat(prompt.date)
        mended = _CLOCK_CALL.sub(lambda call: repr(date.strftime(call[2])), mended)
    return {} if mended == source else {"chat_template": mended}
