"""llama.cpp's own tokenizer and the file's chat template, as the front end expects them."""

import ctypes
import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from tokenizers import AddedToken
from transformers.utils.chat_template_utils import render_jinja_template

from exo_runner.frontend.mlx_lm_files import run_file
from exo_runner.protocol.engine import Tokenizer

from .added_tokens import AddedTokens
from .model import Model

# As llama_token_attr and llama_vocab_type number them.
_UNKNOWN, _CONTROL, _USER_DEFINED, _LEFT_STRIP, _RIGHT_STRIP = 1, 8, 16, 128, 256
_BPE = 2
# Some of llama.cpp's patterns recurse at each character of a word, until the stack overflows.
# A word may also be of spaces, or of signs and line breaks together.
_LONGEST_WORD = 4096
_WORDS = re.compile(r"[^ \t\r\n]+"), re.compile(r"[\W_]+")
# Its search for added tokens takes a time that grows with the square of their number.
_MOST_ADDED = 1024
# It also compiles BPE's patterns anew for each stretch of text between them.
_MOST_STRETCHES = 16384

# mlx-lm knows which markers of reasoning and of calls a vocabulary and a template stand for.
_MLX_LM = run_file("tokenizer_utils.py")


def read_tokenizer(model: Model) -> Tokenizer:
    own = FileTokenizer(model)
    own.init_kwargs["tool_parser_type"] = _MLX_LM["_infer_tool_parser"](own)
    return _MLX_LM["TokenizerWrapper"](own, lambda _: None, own.end_tokens())


class FileTokenizer:
    """It has those attributes of a tokenizer from `transformers` that exo uses."""

    def __init__(self, model: Model) -> None:
        library, vocabulary = self._library, self._vocabulary = model.library, model.vocabulary
        self._model = model
        self._pieces: list[str] = [
            library.llama_vocab_get_text(vocabulary, token).decode(errors="replace")
            for token in range(model.vocabulary_size)
        ]
        self._ids = {piece: token for token, piece in enumerate(self._pieces)}
        self.added_tokens_decoder = dict(self._added_tokens())
        self._added = {each.content: token for token, each in self.added_tokens_decoder.items()}
        self._any_added = AddedTokens(self._added)
        # llama.cpp finds these in a text even if it is told to leave special tokens alone.
        self._user_defined = AddedTokens(
            {text: n for text, n in self._added.items() if not self.added_tokens_decoder[n].special}
        )
        self._is_bpe: bool = library.llama_vocab_type(vocabulary) == _BPE
        self._bos, eos = library.llama_vocab_bos(vocabulary), library.llama_vocab_eos(vocabulary)
        self.eos_token_id: int | None = eos if eos >= 0 else None
        self.chat_template = model.metadata("tokenizer.chat_template") or None
        self.init_kwargs: dict[str, Any] = {}
        # What `add_special_tokens` puts before a text, and after it.
        bare, framed = (self._tokenize("a", add_special=add) for add in (False, True))
        before = framed.index(bare[0]) if bare else 0
        self.opening, self.closing = framed[:before], framed[before + len(bare) :]
        self._spell = functools.cache(self._letters_of)
        self._adds_space = b"".join(map(self._bytes, bare)) == b" a"

    def end_tokens(self) -> list[int]:
        is_end = self._library.llama_vocab_is_eog
        return [token for token in range(len(self._pieces)) if is_end(self._vocabulary, token)]

    def get_vocab(self) -> dict[str, int]:
        return self._ids

    def get_added_vocab(self) -> dict[str, int]:
        return self._added

    def convert_ids_to_tokens(self, token: int) -> str:
        return self._pieces[token]

    def convert_tokens_to_ids(self, piece: str) -> int | None:
        return self._ids.get(piece)

    def num_special_tokens_to_add(self) -> int:
        return len(self.opening) + len(self.closing)

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        parts = self._any_added.split(text)
        if len(parts) // 2 <= _MOST_ADDED and len(self._safe_pieces(text)) == 1:
            return self._tokenize(text, add_special=add_special_tokens, parse_special=True)
        return self.encode_parts(parts, set(), add_special_tokens=add_special_tokens)

    def encode_parts(
        self, parts: list[str | int], spelled: set[int], *, add_special_tokens: bool
    ) -> list[int]:
        """Of texts and tokens in turn. Within a text, the `spelled` tokens go letter by letter."""
        meant = set[int]()
        split: list[str | int] = []
        for part in parts:
            if isinstance(part, int):
                meant.add(len(split))
                split.append(part)
            else:
                split += self._user_defined.split(part)
        if self._is_bpe and sum(map(bool, split[::2])) > _MOST_STRETCHES:
            raise ValueError(f"special tokens divide the text more than {_MOST_STRETCHES} times")

        tokens = self.opening.copy() if add_special_tokens else []
        for place, part in enumerate(split):
            if isinstance(part, int):
                tokens += self._spell(part) if part in spelled and place not in meant else [part]
                continue
            if place and self.added_tokens_decoder[int(split[place - 1])].rstrip:
                part = part.lstrip()
            if place + 1 < len(split) and self.added_tokens_decoder[int(split[place + 1])].lstrip:
                part = part.rstrip()
            for token in itertools.chain(*map(self._tokenize, self._safe_pieces(part))):
                tokens += self._spell(token) if token in spelled else [token]
        return tokens + self.closing if add_special_tokens else tokens

    def decode(self, tokens: list[int], **_: object) -> str:
        text = b"".join(map(self._bytes, tokens)).decode(errors="replace")
        return text.removeprefix(" ") if self._adds_space else text

    def apply_chat_template(
        self,
        turns: list[dict[str, Any]],
        *,
        tokenize: bool,
        chat_template: str | None = None,
        **options: Any,  # noqa: ANN401
    ) -> str:
        """As in llama.cpp, a file that asks for a first token gets it, whatever its template."""
        for_tools = options.get("tools") and self._model.metadata(
            "tokenizer.chat_template.tool_use"
        )
        bos = self._pieces[self._bos] if self._bos >= 0 else ""
        eos = "" if self.eos_token_id is None else self._pieces[self.eos_token_id]
        texts, _ = cast(Any, render_jinja_template)(  # It claims to return one string.
            [turns],
            chat_template=for_tools or chat_template or self.chat_template,
            bos_token=bos,
            eos_token=eos,
            **options,
        )
        text: str = texts[0]
        return bos + text if self.opening == [self._bos] and not text.startswith(bos) else text

    def _added_tokens(self) -> Iterator[tuple[int, AddedToken]]:
        for token, piece in enumerate(self._pieces):
            flags = self._library.llama_vocab_get_attr(self._vocabulary, token)
            if piece and flags & (_UNKNOWN | _CONTROL | _USER_DEFINED):
                strips = {"lstrip": bool(flags & _LEFT_STRIP), "rstrip": bool(flags & _RIGHT_STRIP)}
                yield (
                    token,
                    AddedToken(piece, special=bool(flags & (_UNKNOWN | _CONTROL)), **strips),
                )

    def _safe_pieces(self, text: str) -> list[str]:
        if not self._is_bpe or len(text) <= _LONGEST_WORD:
            return [text]
        words = itertools.chain(*(pattern.finditer(text) for pattern in _WORDS))
        cuts = sorted(
            cut
            for word in words
            for cut in range(word.start() + _LONGEST_WORD, word.end(), _LONGEST_WORD)
        )
        return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]

    def _tokenize(
        self, text: str, *, add_special: bool = False, parse_special: bool = False
    ) -> list[int]:
        data = text.encode()
        count = -len(data) // 2 - 8
        while count < 0:  # Its negative is how many there are.
            tokens = np.empty(-count, np.int32)
            count = self._library.exo_tokenize(
                *(self._vocabulary, data, len(data)),
                *(tokens.ctypes.data, len(tokens), add_special, parse_special),
            )
        found: list[int] = tokens[:count].tolist()
        return found

    def _letters_of(self, token: int) -> list[int]:
        """SentencePiece would put a space before each letter, so there they go as bytes."""
        letters = self._pieces[token]
        if self._adds_space:
            pieces = (f"<0x{byte:02X}>" for byte in letters.encode())
            return [self._ids[piece] for piece in pieces if piece in self._ids]
        return [each for letter in letters for each in self._tokenize(letter) if each != token]

    def _bytes(self, token: int) -> bytes:
        piece = ctypes.create_string_buffer(4 * len(self._pieces[token]) + 1)
        size = self._library.llama_token_to_piece(
            self._vocabulary, token, piece, len(piece), 0, True
        )
        return piece.raw[:size]
