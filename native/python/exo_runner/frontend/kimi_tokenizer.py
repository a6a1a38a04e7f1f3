"""Kimi's tokenizer comes as a tiktoken vocabulary and a Python class, which is never run here."""

import base64
import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tokenizers import AddedToken
from transformers.convert_slow_tokenizer import TikTokenConverter

_VOCABULARY = "tiktoken.model"
_SETTINGS = "tokenizer_config.json"
_CLASS = "tokenization_kimi.TikTokenTokenizer"
# This many control ids follow the vocabulary. The settings name those in use.
_CONTROL_TOKENS = 256

# It cuts words as o200k does, except that Chinese characters form runs of their own.
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_WORDS = [f"{_LEAD}{_UPPER}{u}{_LOWER}{w}{_CONTRACTION}" for u, w in ("*+", "+*")]
_OTHERS = [r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"]
_PATTERN = "|".join([r"\p{Han}+", *_WORDS, *_OTHERS])


def is_in(folder: Path) -> bool:
    files = folder / _VOCABULARY, folder / _SETTINGS
    return all(map(Path.exists, files)) and _CLASS in files[1].read_text()


@contextlib.contextmanager
def converted(folder: Path) -> Iterator[Path]:
    """A temporary folder with the same tokenizer and template, in the form of `tokenizers`."""
    settings = json.loads((folder / _SETTINGS).read_bytes())
    named = settings.pop("added_tokens_decoder", {})
    tokenizer = _Converter(folder / _VOCABULARY, _PATTERN).converted()  # type: ignore[no-untyped-call]
    first = tokenizer.get_vocab_size()
    names = [
        named.get(str(number), {}).get("content", f"<|reserved_token_{number}|>")
        for number in range(first, first + _CONTROL_TOKENS)
    ]
    tokenizer.add_special_tokens([AddedToken(name, normalized=False) for name in names])
    del settings["auto_map"]
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    with tempfile.TemporaryDirectory(prefix="exo-tokenizer-") as scratch:
        tokenizer.save(str(Path(scratch, "tokenizer.json")))
        Path(scratch, _SETTINGS).write_text(json.dumps(settings))
        for template in folder.glob("*.jinja"):
            Path(scratch, template.name).symlink_to(template)
        yield Path(scratch)


class _Converter(TikTokenConverter):
    @staticmethod
    def load_tiktoken_bpe(tiktoken_url: str) -> dict[bytes, int]:
        """Each line is a token in base64, and its rank. That is not worth another package."""
        lines = map(bytes.split, Path(tiktoken_url).read_bytes().strip().splitlines())
        return {base64.b64decode(token): int(rank) for token, rank in lines}
