"""Turns a prompt's text into tokens, in a time that does not depend on how long the text is.

Tokenizing 16 MB at once would take gigabytes, and hold up the prompts behind it for 20 s.
"""

import re
from collections import Counter

from exo_runner.protocol.engine import Tokenizer
from exo_runner.protocol.errors import RejectedError, TooLongError

from .control_tokens import unescape
from .language import Language

# Some tokenizers drop characters, so that a text of any length may come to few tokens.
MAX_CHARACTERS_PER_TOKEN = 128

_PIECE_CHARACTERS = 1 << 16
# Tokenizing in pieces overcounts slightly, so reject early only well beyond the context.
_OVERSIZED_CONTEXTS = 1.25
_COUNTED_PIECES = 16
# A template may leave a part of the conversation out, such as earlier reasoning.
_OVERSIZED_CHAT_CONTEXTS = 2
# Of detokenized text. JSON may make it six times as long, and it has to fit one frame.
_MAX_TEXT_BYTES = 8 << 20

# JSON can spell half of a UTF-16 pair, which no tokenizer takes.
_SURROGATE = re.compile("[\ud800-\udfff]")


def tokenize(text: str, tokenizer: Tokenizer, field: str, **options: object) -> list[int]:
    try:
        tokens: list[int] = tokenizer.encode(_SURROGATE.sub("\ufffd", text), **options)
    except BaseException as error:  # A panic in the tokenizer's Rust is no Exception.
        raise RejectedError(field, f"the model's tokenizer failed: {error}") from None
    return tokens


def raw(text: str, language: Language, *, add_special: bool = True) -> list[int]:
    """A text to complete, whose client may write control tokens. Raises RejectedError."""
    _reject_if_oversized(text, language, "input")
    tokens = tokenize(text, language.tokenizer, "input", add_special_tokens=add_special)
    return checked(tokens, language, "input")


def piece(text: str, language: Language, *, add_special: bool) -> list[int]:
    """The tokens of a rendered conversation, or of its text between two images."""
    _reject_if_oversized(unescape(text), language, "messages")
    return escaped(text, language, add_special=add_special)


def escaped(text: str, language: Language, *, add_special: bool) -> list[int]:
    """The tokens of a text in which the client's parts are escaped."""
    tokenizer = language.template.control_tokens
    return tokenize(text, tokenizer, "messages", add_special_tokens=add_special)


def text_of(tokens: list[int], language: Language) -> str:
    if not language.knows(tokens):
        raise RejectedError("tokens", f"the model's ids are below {language.vocabulary_size}")
    size = sum(len(language.token_bytes(token)) * n for token, n in Counter(tokens).items())
    if size > _MAX_TEXT_BYTES:
        raise RejectedError("tokens", f"come to over {_MAX_TEXT_BYTES >> 20} MiB of text")
    text: str = language.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
    return text


def reject_huge(text: str, field: str) -> None:
    if _is_huge(text):
        raise RejectedError(field, "is too long to tokenize: the limit is 1 MiB")


def reject_if_full(beginning: list[int], language: Language) -> None:
    """For a conversation whose remainder is costly to tokenize."""
    if len(beginning) >= language.context_length:
        raise _too_long(len(beginning), language, "messages", "over ")


def checked(tokens: list[int], language: Language, field: str) -> list[int]:
    if not tokens:
        raise RejectedError(field, "the prompt is empty")
    if len(tokens) >= language.context_length:
        raise _too_long(len(tokens), language, field)
    if not language.knows(tokens):
        raise RejectedError(field, "the prompt has a token that the model does not know")
    return tokens


def count(text: str, language: Language, *, add_special: bool) -> int:
    """Of a rendered conversation. Exact, unless that is huge."""
    if _is_huge(plain := unescape(text)):
        return _estimate(plain, language, "messages")
    return len(escaped(text, language, add_special=add_special))


def oversized_count(raw_text: str, language: Language, field: str) -> int:
    """The estimated tokens of a conversation that is far too long to render, or else 0."""
    about = _estimate(raw_text, language, field) if _is_huge(raw_text) else 0
    return about if about > _OVERSIZED_CHAT_CONTEXTS * language.context_length else 0


def reject_oversized_chat(raw_text: str, language: Language, field: str) -> None:
    if about := oversized_count(raw_text, language, field):
        raise _too_long(about, language, field, "about ")


def _is_huge(text: str) -> bool:
    """A tokenizer's time goes by bytes, and not by characters."""
    return len(text.encode(errors="replace")) > _COUNTED_PIECES * _PIECE_CHARACTERS


def _estimate(text: str, language: Language, field: str) -> int:
    """From evenly spread samples, which together are one piece."""
    stride, size = len(text) // _COUNTED_PIECES, _PIECE_CHARACTERS // _COUNTED_PIECES
    samples = [text[n * stride : n * stride + size] for n in range(_COUNTED_PIECES)]
    return sum(_count_piece(sample, 0, language, field) for sample in samples) * stride // size


def _reject_if_oversized(text: str, language: Language, field: str) -> None:
    """Count a long text piece by piece, and stop as soon as it is far beyond the context."""
    seen = 0
    for end in range(_PIECE_CHARACTERS, len(text), _PIECE_CHARACTERS):
        seen += _count_piece(text, end - _PIECE_CHARACTERS, language, field)
        if seen > _OVERSIZED_CONTEXTS * language.context_length:
            raise _too_long(seen * len(text) // end, language, field, "about ")
        if end > MAX_CHARACTERS_PER_TOKEN * language.context_length:
            raise TooLongError(
                field,
                f"the prompt has {len(text)} characters, far too many "
                f"for the model's context of {language.context_length} tokens",
                len(text) // MAX_CHARACTERS_PER_TOKEN,
                language.context_length,
            )


def _count_piece(text: str, start: int, language: Language, field: str) -> int:
    piece = text[start : start + _PIECE_CHARACTERS]
    return len(tokenize(piece, language.tokenizer, field, add_special_tokens=False))


def _too_long(count: int, language: Language, field: str, hedge: str = "") -> TooLongError:
    return TooLongError(
        field,
        f"the prompt has {hedge}{count} tokens, which leaves no room for an answer "
        f"in the model's context of {language.context_length}",
        count,
        language.context_length,
    )


def room_after(count: int, limit: int, language: Language) -> int:
    """How many tokens may follow a prompt, within a request's own limit if it has one."""
    if 0 < limit <= count:
        message = f"the prompt has {count} tokens, and the alias allows a context of {limit}"
        raise TooLongError("messages", message, count, limit)
    return min(limit or language.context_length, language.context_length) - count
