"""A model's tokens: how text is encoded, each token's bytes, and the end tokens."""

import functools
import json
import re
from pathlib import Path
from typing import Any

from exo_runner.protocol.engine import Tokenizer

from .answers.formats import LLAMA
from .answers.reasoning_format import HARMONY
from .sampling import model_defaults
from .template import Template

# For models that state no context length, such as recurrent ones.
_DEFAULT_CONTEXT = 1 << 17

_RAW_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def read_generation_config(folder: str | Path) -> dict[str, Any]:
    """Empty if it is missing or broken. JSON's reader knows the byte-order marks."""
    try:
        config = json.loads(Path(folder, "generation_config.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return config if isinstance(config, dict) else {}


class Language:
    def __init__(
        self,
        tokenizer: Tokenizer,
        config: dict[str, Any],
        context_length: int,
        vocabulary_size: int,
        generation_config: dict[str, Any] | None = None,
    ) -> None:
        """`config` has the generation config's end tokens folded in."""
        self.tokenizer = tokenizer
        self.template = Template(tokenizer)
        self.vocabulary_size = vocabulary_size
        self.sampling = model_defaults(generation_config or {}, vocabulary_size)
        text_config = config.get("text_config") or {}
        self.context_length: int = (
            context_length
            or config.get("max_position_embeddings")
            or text_config.get("max_position_embeddings")
            or _DEFAULT_CONTEXT
        )
        self.end_tokens: set[int] = set(self.tokenizer.eos_token_ids)
        for stated in (config.get("eos_token_id"), text_config.get("eos_token_id")):
            self.end_tokens.update(_token_ids(stated))
        if (
            self.template.reasoning_format is HARMONY
        ):  # Early copies of GPT-OSS do not list this one.
            self.end_tokens.update(_token_ids(tokenizer.convert_tokens_to_ids("<|call|>")))
        if self.template.own_calls is LLAMA:  # It ends a call, and some copies do not list it.
            self.end_tokens.update(_token_ids(tokenizer.get_added_vocab().get("<|eom_id|>")))
        self.known_end_tokens = [token for token in self.end_tokens if token < vocabulary_size]

        self._anchor: list[int] = self.tokenizer.encode("a", add_special_tokens=False)
        self.token_bytes = functools.cache(self._token_bytes)

    def knows(self, tokens: list[int]) -> bool:
        return all(0 <= token < self.vocabulary_size for token in tokens)

    def continuation(self, text: str) -> list[int]:
        """The tokens of a text that follows another, so that SentencePiece adds no space."""
        tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=False)
        if b"".join(map(self.token_bytes, tokens)) == text.encode():
            return tokens
        lead = self.tokenizer.encode("\0", add_special_tokens=False)
        tokens = list(self.tokenizer.encode("\0" + text, add_special_tokens=False))
        return tokens[len(lead) :]

    def all_token_bytes(self) -> list[bytes]:
        """As `token_bytes` does for each token, but in a fraction of the time."""
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        tokens = range(self.vocabulary_size)
        if backend is None:
            return [self._token_bytes(token) for token in tokens]
        texts = backend.decode_batch([[*self._anchor, token] for token in tokens], False)
        before = self._decode(self._anchor)
        return [self._bytes(n, text.removeprefix(before)) for n, text in enumerate(texts)]

    def _token_bytes(self, token: int, opens_text: bool = False) -> bytes:
        """A token's text, which need not be whole characters.

        SentencePiece drops the space that opens a text, so later tokens are decoded after another.
        """
        before = [] if opens_text else self._anchor
        return self._bytes(token, self._decode([*before, token]).removeprefix(self._decode(before)))

    def _bytes(self, token: int, text: str) -> bytes:
        if "\ufffd" not in text:
            return text.encode()

        piece: str = self.tokenizer.convert_ids_to_tokens(token)
        if raw := _RAW_BYTE.fullmatch(piece):
            return bytes.fromhex(raw[1])
        if all(letter in _BYTE_OF_LETTER for letter in piece):
            return bytes(_BYTE_OF_LETTER[letter] for letter in piece)
        return text.encode()

    def _decode(self, tokens: list[int]) -> str:
        text: str = self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        return text


def _token_ids(stated: int | str | list[int | str] | None) -> list[int]:
    """A config names one token or several, and people put quotes around numbers."""
    listed = stated if isinstance(stated, list) else [stated]
    return [int(token) for token in map(str, listed) if token.isdecimal()]


def _byte_level_alphabet() -> dict[str, int]:
    """Byte-level BPE writes visible bytes as themselves, and the rest as U+0100 onwards."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = [byte for byte in range(256) if byte not in visible]
    return {chr(byte): byte for byte in visible} | {
        chr(0x100 + place): byte for place, byte in enumerate(hidden)
    }


_BYTE_OF_LETTER = _byte_level_alphabet()
