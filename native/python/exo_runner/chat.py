"""Turns a conversation into the tokens that the model continues."""

import datetime
import re

from .language import Language
from .protocol import Prompt, RejectedError

Message = dict[str, str]

_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


def encode(prompt: Prompt, language: Language) -> list[int]:
    tokenizer = language.tokenizer
    messages = _merge_system_messages(prompt.messages)
    prefix = messages.pop()["content"] if continues_answer(prompt) else ""

    if tokenizer.has_chat_template:
        template = tokenizer.chat_template if isinstance(tokenizer.chat_template, str) else ""
        options = _thinking_switches(prompt, template) | _fixed_date(prompt, template)
        try:
            text = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **options
            )
        except Exception as error:  # A template can raise anything.
            raise RejectedError("messages", f"the model's chat template failed: {error}") from None
    else:
        text = "".join(f"{message['role']}: {message['content']}\n" for message in messages)
        text += "assistant: " if prefix else "assistant:"

    # A template writes the special tokens itself.
    tokens: list[int] = tokenizer.encode(
        text + prefix, add_special_tokens=not tokenizer.has_chat_template
    )
    if not tokens:
        raise RejectedError("messages", "the prompt is empty")
    return tokens


def continues_answer(prompt: Prompt) -> bool:
    """A final assistant message is the beginning of the answer."""
    return bool(prompt.messages) and prompt.messages[-1]["role"] == "assistant"


def _merge_system_messages(messages: list[Message]) -> list[Message]:
    """Many templates take only one, and only at the start."""
    system = "\n".join(m["content"] for m in messages if m["role"] == "system" and m["content"])
    others = [message for message in messages if message["role"] != "system"]
    return [{"role": "system", "content": system}, *others] if system else others


def _thinking_switches(prompt: Prompt, template: str) -> dict[str, object]:
    if prompt.thinking is None and not prompt.reasoning_effort:
        return {}
    thinking = prompt.reasoning_effort != "none" if prompt.thinking is None else prompt.thinking
    effort = prompt.reasoning_effort or ("medium" if thinking else "none")
    # mlx-lm's templates in Python refuse any name that they do not know.
    others = {"thinking": thinking, "reasoning_effort": effort}
    return {"enable_thinking": thinking} | {k: v for k, v in others.items() if k in template}


def _fixed_date(prompt: Prompt, template: str) -> dict[str, object]:
    """An attempt after midnight must see the same prompt as the first.

    A template takes only plain data, so its clock cannot be replaced. Its calls to it can.
    """
    if not prompt.date or not _CLOCK_CALL.search(template):
        return {}
    date = datetime.date.fromisoformat(prompt.date)
    return {"chat_template": _CLOCK_CALL.sub(lambda call: repr(date.strftime(call[2])), template)}
