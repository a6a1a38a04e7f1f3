"""mlx-lm's language models, run over a whole text at once and without a cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.linear import Linear

from exo_runner.engines.mlx import older_keys
from exo_runner.engines.mlx.loading import Config, classes_of

_HEADS = ("lm_head", "score")


@dataclass
class Shape:
    config: Config

    @classmethod
    def from_dict(cls, config: Config) -> "Shape":
        return cls(older_keys.added_to(config))

    @property
    def vocab_size(self) -> int:
        return int(self.config["vocab_size"])

    @property
    def longest(self) -> int:
        return int(self.config["max_position_embeddings"])

    @property
    def causal(self) -> bool:
        return not self.config.get("use_bidirectional_attention")


class Decoder(Module):
    def __init__(self, shape: Shape, *, ranks: bool) -> None:
        """Only one that `ranks` keeps the checkpoint's head."""
        super().__init__()  # type: ignore[no-untyped-call]
        model, arguments = classes_of(shape.config)
        self.shape, self.ranks = shape, ranks
        self.model = model(arguments.from_dict(shape.config)).model

    @property
    def layers(self) -> list[Any]:
        return list(self.model.layers)

    def sanitize(self, weights: dict[str, mx.array]) -> dict[str, mx.array]:
        """mlx-lm calls this. A checkpoint of the backbone alone lacks the prefix `model.`."""
        for head, size in zip(_HEADS, (self.shape.vocab_size, 1), strict=True):
            if self.ranks and f"{head}.weight" in weights:
                self[head] = Linear(self.shape.config["hidden_size"], size, bias=False)
        named = {
            name if name.split(".")[0] in ("model", *_HEADS) else f"model.{name}": weight
            for name, weight in weights.items()
            if "rotary_emb" not in name
        }
        return {name: weight for name, weight in named.items() if name.split(".")[0] in self}

    def __call__(self, texts: list[list[int]], after_layer: Callable[[], None]) -> list[mx.array]:
        """The last hidden states of each text."""
        return [self._states(text, after_layer) for text in texts]

    def head(self, state: mx.array) -> mx.array:
        """A classifier's one logit, or else those of the vocabulary."""
        project = self.get("score") or self.get("lm_head") or self.model.embed_tokens.as_linear
        logits: mx.array = project(state[None])[0]
        return logits

    def _states(self, tokens: list[int], after_layer: Callable[[], None]) -> mx.array:
        config = self.shape.config
        gemma = config["model_type"] == "gemma3_text"
        x = self.model.embed_tokens(mx.array([tokens]))
        if gemma:
            x = x * config["hidden_size"] ** 0.5
        full = "causal" if self.shape.causal else None
        windowed = self._window(len(tokens))
        for layer in self.layers:
            slides = layer.self_attn.is_sliding if gemma else config["model_type"] == "mistral"
            x = layer(x, windowed if slides and windowed is not None else full, None)
            mx.eval(x)
            after_layer()
        states: mx.array = self.model.norm(x)[0]
        return states

    def _window(self, length: int) -> mx.array | None:
        """The mask of a sliding window, if that hides anything."""
        window = self.shape.config.get("sliding_window")
        if not window or self.shape.config["model_type"] not in ("gemma3_text", "mistral"):
            return None
        behind, ahead = (window - 1, 0) if self.shape.causal else (window // 2, window // 2)
        if length - 1 <= behind:
            return None
        places = mx.arange(length)
        mask: mx.array = (places >= places[:, None] - behind) & (places <= places[:, None] + ahead)
        return mask
