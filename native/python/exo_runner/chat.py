"""Turns a conversation into the tokens that the model continues."""

import datetime
import re

from .language import Language
from .protocol import Prompt, RejectedError

Message = dict[str, str]

_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")

_PIECE_CHARACTERS = 1 << 16
# Pieces may have a few more tokens than their whole, so only a wide miss is certain.
_HOPELESS_CONTEXTS = 1.25
# Some tokenizers drop characters, so that a text of any length may come to few tokens.
_MAX_CHARACTERS_PER_TOKEN = 128


def encode(prompt: Prompt, language: Language) -> list[int]:
    """Raises RejectedError unless the tokens leave room for an answer."""
    text = _render(prompt, language)
    _refuse_if_hopeless(text, language)
    # A template writes the special tokens itself.
    tokens = _tokenize(text, language, add_special=not language.tokenizer.has_chat_template)
    if not tokens:
        raise RejectedError("messages", "the prompt is empty")
    if len(tokens) >= language.context_length:
        raise _too_long(str(len(tokens)), language)
    return tokens


def _render(prompt: Prompt, language: Language) -> str:
    tokenizer = language.tokenizer
    messages = _merge_system_messages([{"role": m.role, "content": m.content} for m in prompt.messages])
    prefix = messages.pop()["content"] if continues_answer(prompt) else ""

    if tokenizer.has_chat_template:
        template = tokenizer.chat_template if isinstance(tokenizer.chat_template, str) else ""
        options = _thinking_switches(prompt, template) | _fixed_date(prompt, template)
        try:
            text: str = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **options
            )
        except Exception as error:  # A template can raise anything.
            raise RejectedError("messages", f"the model's chat template failed: {error}") from None
    else:
        text = "".join(f"{message['role']}: {message['content']}\n" for message in messages)
        text += "assistant: " if prefix else "assistant:"
    return text + prefix


def _refuse_if_hopeless(text: str, language: Language) -> None:
    """Count a long text piece by piece, and stop as soon as it is far beyond the context.

    Tokenizing 16 MB at once would take gigabytes, and hold up every other stream for 20 s.
    """
    count = 0
    for end in range(_PIECE_CHARACTERS, len(text), _PIECE_CHARACTERS):
        count += len(_tokenize(text[end - _PIECE_CHARACTERS : end], language, add_special=False))
        if count > _HOPELESS_CONTEXTS * language.context_length:
            raise _too_long(f"about {count * len(text) // end}", language)
        if end > _MAX_CHARACTERS_PER_TOKEN * language.context_length:
            raise RejectedError(
                "messages",
                f"the prompt has {len(text)} characters, far too many "
                f"for the model's context of {language.context_length} tokens",
            )


def _tokenize(text: str, language: Language, *, add_special: bool) -> list[int]:
    try:
        tokens: list[int] = language.tokenizer.encode(text, add_special_tokens=add_special)
    except BaseException as error:  # A panic in the tokenizer's Rust is no Exception.
        raise RejectedError("messages", f"the model's tokenizer failed: {error}") from None
    return tokens


def _too_long(count: str, language: Language) -> RejectedError:
    return RejectedError(
        "messages",
        f"the prompt has {count} tokens, which leaves no room for an answer "
        f"in the model's context of {language.context_length}",
    )


def continues_answer(prompt: Prompt) -> bool:
    """A final assistant message is the beginning of the answer."""
    return bool(prompt.messages) and prompt.messages[-1].role == "assistant"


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
