"""Moves a model's activations to float32, and leaves its large weights as they are."""

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.embedding import Embedding
from mlx.nn.layers.quantized import QuantizedEmbedding
from mlx_lm.models.mla import MultiLinear, QuantizedMultiLinear

EMBEDDINGS = (Embedding, QuantizedEmbedding)
CACHE_PROJECTIONS = (MultiLinear, QuantizedMultiLinear)  # These are fed from a 16-bit KV cache.
_MARK = "exo_widened"


def widen(model: Module) -> None:
    """Mark the layers where 16-bit numbers enter. Type promotion carries float32 on from there."""
    for module in model.modules():  # type: ignore[no-untyped-call]
        if isinstance(module, EMBEDDINGS + CACHE_PROJECTIONS):
            setattr(module, _MARK, True)
    model.apply(_widen_vector)


def is_widened(layer: Module) -> bool:
    return hasattr(layer, _MARK)


def _widen_vector(parameter: mx.array) -> mx.array:
    """Norm weights and biases are small, and would otherwise be converted at every step."""
    if parameter.ndim == 1 and parameter.dtype in (mx.bfloat16, mx.float16):
        return parameter.astype(mx.float32)
    return parameter
