"""Turns a conversation into the tokens that the model continues."""

import datetime
from typing import Any

from .language import Language
from .protocol import Prompt, RejectedError

Message = dict[str, str]


def encode(prompt: Prompt, language: Language) -> list[int]:
    tokenizer = language.tokenizer
    messages = _merge_system_messages(prompt.messages)
    prefix = messages.pop()["content"] if continues_answer(prompt) else ""

    if tokenizer.has_chat_template:
        try:
            text = tokenizer.apply_chat_template(
                messages,
                tokenize=False,
                add_generation_prompt=True,
                **_variables(prompt, tokenizer),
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


def _variables(prompt: Prompt, tokenizer: Any) -> dict[str, object]:  # noqa: ANN401
    variables: dict[str, object] = {}
    if prompt.thinking is not None or prompt.reasoning_effort:
        thinking = prompt.reasoning_effort != "none" if prompt.thinking is None else prompt.thinking
        variables["enable_thinking"] = variables["thinking"] = thinking
        variables["reasoning_effort"] = prompt.reasoning_effort or (
            "medium" if thinking else "none"
        )
    if prompt.date and "strftime_now" in str(tokenizer.chat_template):
        # An attempt after midnight must see the prompt that the first one saw.
        variables["strftime_now"] = datetime.date.fromisoformat(prompt.date).strftime
    return variables
