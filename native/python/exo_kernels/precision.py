"""Moves a model's activations to float32, and leaves its large weights as they are."""

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.embedding import Embedding
from mlx.nn.layers.quantized import QuantizedEmbedding

EMBEDDINGS = (Embedding, QuantizedEmbedding)
_MARK = "exo_widened"


def widen(model: Module) -> None:
    """Mark the embeddings to yield float32. Type promotion carries it through the layers."""
    for module in model.modules():  # type: ignore[no-untyped-call]
        if isinstance(module, EMBEDDINGS):
            setattr(module, _MARK, True)
    model.apply(_widen_vector)


def is_widened(embedding: Module) -> bool:
    return hasattr(embedding, _MARK)


def _widen_vector(parameter: mx.array) -> mx.array:
    """Norm weights and biases are small, and would otherwise be converted at every step."""
    if parameter.ndim == 1 and parameter.dtype in (mx.bfloat16, mx.float16):
        return parameter.astype(mx.float32)
    return parameter
