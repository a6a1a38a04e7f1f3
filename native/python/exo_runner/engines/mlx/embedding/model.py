"""An embedding model, from its folder to its vectors."""

from pathlib import Path

import mlx.core as mx
import numpy as np
from mlx_lm.utils import load_config, load_model

import exo_kernels
from exo_runner.engines.mlx.folder import readable
from exo_runner.frontend.language import read_tokenizer
from exo_runner.frontend.tokenizing import MAX_CHARACTERS_PER_TOKEN, tokenize
from exo_runner.protocol.heartbeat import Heartbeat
from exo_runner.protocol.messages import RejectedError, TooLongError

from .encoder import FAMILIES, Encoder, Shape
from .recipe import Recipe


def is_in(folder: Path) -> bool:
    with readable(folder) as files:
        return load_config(files).get("model_type") in FAMILIES


class EmbeddingModel:
    def __init__(self, folder: Path, heartbeat: Heartbeat, *, tuned: bool) -> None:
        self._heartbeat = heartbeat
        self._recipe = Recipe.read(folder)
        self._tokenizer = read_tokenizer(folder)
        with readable(folder) as files:
            classes = Encoder, Shape
            encoder, _ = load_model(files, lazy=True, get_model_classes=lambda config: classes)
        assert isinstance(encoder, Encoder)
        if tuned:
            exo_kernels.adapt(encoder)
        for layer in encoder.layers:
            mx.eval(layer.parameters())  # type: ignore[no-untyped-call]
            heartbeat.layers_loaded += 1
            heartbeat.advance()
        self._encoder = encoder
        trained = self._recipe.longest or self._tokenizer.model_max_length
        self._longest = min(trained, encoder.shape.longest)

    def tokens(self, text: str, *, truncate: bool) -> list[int]:
        """Raises RejectedError. Of a huge text, only the beginning is ever tokenized."""
        text = text.strip()
        part = text[: MAX_CHARACTERS_PER_TOKEN * self._longest]
        whole = len(part) == len(text)
        tokens = tokenize(
            part.lower() if self._recipe.lower_case else part,
            self._tokenizer,
            "input",
            truncation=truncate,
            max_length=self._longest if truncate else None,
        )
        if not truncate and (len(tokens) > self._longest or not whole):
            count = len(tokens) if whole else len(tokens) * len(text) // len(part)
            size = f"{'' if whole else 'about '}{count} tokens"
            message = f"a text has {size}, and the model's context is {self._longest}"
            raise TooLongError("input", message, count, self._longest)
        if not tokens or max(tokens) >= self._encoder.shape.vocab_size:
            raise RejectedError("input", "a text has no token, or one that the model does not know")
        return tokens

    def embed(self, texts: list[list[int]]) -> list[bytes]:
        """Each vector is little-endian float32s."""
        states = self._encoder(texts, self._heartbeat.advance)
        vectors = [self._recipe.pool(np.array(each.astype(mx.float32))) for each in states]
        if not np.isfinite(vectors).all():
            raise FloatingPointError("the model's output is not a number")
        return [vector.astype("<f4").tobytes() for vector in vectors]
