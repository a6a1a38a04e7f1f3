"""BERT, RoBERTa and XLM-RoBERTa, which mlx-lm lacks. They differ only in where positions begin."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.embedding import Embedding
from mlx.nn.layers.linear import Linear
from mlx.nn.layers.normalization import LayerNorm
from mlx_lm.models.base import BaseModelArgs

from exo_kernels import ops

FAMILIES = ("bert", "roberta", "xlm-roberta")

# From the names in a checkpoint to those here, in order.
_RENAMES = [
    (r"^(bert|roberta)\.", ""),
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"^(pooler|classifier)\.dense", "head.dense"),
    (r"^classifier(\.out_proj)?", "head.out"),
    (r"^embeddings\.LayerNorm", "norm"),
    (r"^embeddings\.", ""),
    (r"^encoder\.layer", "layers"),
    (r"attention\.self\.", ""),
    (r"attention\.output\.dense", "mix"),
    (r"attention\.output\.LayerNorm", "attention_norm"),
    (r"intermediate\.dense", "up"),
    (r"output\.dense", "down"),
    (r"output\.LayerNorm", "mlp_norm"),
]


@dataclass
class Shape(BaseModelArgs):
    model_type: str
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int
    type_vocab_size: int = 2
    pad_token_id: int = 1
    layer_norm_eps: float = 1e-12
    hidden_act: str = "gelu"
    position_embedding_type: str = "absolute"

    @property
    def first_position(self) -> int:
        return 0 if self.model_type == "bert" else self.pad_token_id + 1

    @property
    def longest(self) -> int:
        return self.max_position_embeddings - self.first_position


class Encoder(Module):
    """Texts are concatenated and attended separately, so nothing is padded or masked."""

    def __init__(self, shape: Shape, *, ranks: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if (shape.hidden_act, shape.position_embedding_type) != ("gelu", "absolute"):
            raise ValueError("only encoders with GELU and absolute positions are supported")
        self.shape = shape
        self.word_embeddings = Embedding(shape.vocab_size, shape.hidden_size)
        self.position_embeddings = Embedding(shape.max_position_embeddings, shape.hidden_size)
        self.token_type_embeddings = Embedding(shape.type_vocab_size, shape.hidden_size)
        self.norm = LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.layers = [_Layer(shape) for _ in range(shape.num_hidden_layers)]
        if ranks:
            self.head = _Head(shape.hidden_size)

    def sanitize(self, weights: dict[str, mx.array]) -> dict[str, mx.array]:
        """mlx-lm calls this with a checkpoint's weights. Those of other heads are dropped."""
        for old, new in _RENAMES:
            weights = {re.sub(old, new, name): weight for name, weight in weights.items()}
        return {name: weight for name, weight in weights.items() if name.split(".")[0] in self}

    def __call__(
        self,
        texts: list[list[int]],
        after_layer: Callable[[], None],
        seconds: list[int] | None = None,
    ) -> list[mx.array]:
        """The last hidden states of each text. `seconds` are where their second segments begin."""
        tokens = mx.array([token for text in texts for token in text])
        positions = mx.array([place for text in texts for place in range(len(text))])
        segments = mx.array([0])
        if seconds and self.shape.model_type == "bert" and self.shape.type_vocab_size > 1:
            starts = [at for text, at in zip(texts, seconds, strict=True) for _ in text]
            segments = (positions >= mx.array(starts)).astype(mx.int32)
        x = self.word_embeddings(tokens) + self.token_type_embeddings(segments)
        x = self.norm(x + self.position_embeddings(positions + self.shape.first_position))
        bounds = itertools.accumulate(map(len, texts), initial=0)
        spans = [slice(*ends) for ends in itertools.pairwise(bounds)]
        for layer in self.layers:
            x = layer(x, spans)
            mx.eval(x)
            after_layer()
        return [x[span] for span in spans]


class _Head(Module):
    """BERT's pooler and classifier, which RoBERTa keeps together."""

    def __init__(self, width: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.dense, self.out = Linear(width, width), Linear(width, 1)

    def __call__(self, first_states: mx.array) -> mx.array:
        logits: mx.array = self.out(mx.tanh(self.dense(first_states)))
        return logits


class _Layer(Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        width = shape.hidden_size
        self.heads = shape.num_attention_heads
        self.query, self.key, self.value, self.mix = (Linear(width, width) for _ in range(4))
        self.attention_norm = LayerNorm(width, shape.layer_norm_eps)
        self.up = Linear(width, shape.intermediate_size)
        self.down = Linear(shape.intermediate_size, width)
        self.mlp_norm = LayerNorm(width, shape.layer_norm_eps)

    def __call__(self, x: mx.array, spans: list[slice]) -> mx.array:
        inputs = self.query(x), self.key(x), self.value(x)
        attended = [self._attend(*(each[span] for each in inputs)) for span in spans]
        x = self.attention_norm(x + self.mix(mx.concatenate(attended)))
        result: mx.array = self.mlp_norm(x + self.down(_gelu(self.up(x))))
        return result

    def _attend(self, *inputs: mx.array) -> mx.array:
        length = len(inputs[0])
        q, k, v = (each.reshape(1, length, self.heads, -1).swapaxes(1, 2) for each in inputs)
        result = ops.scaled_dot_product_attention(q, k, v, scale=q.shape[-1] ** -0.5)
        return result.swapaxes(1, 2).reshape(length, -1)


def _gelu(x: mx.array) -> mx.array:
    """MLX's own is compiled, which on a CPU needs a C++ compiler."""
    return x * (0.5 + 0.5 * mx.erf(x * 0.5**0.5))
