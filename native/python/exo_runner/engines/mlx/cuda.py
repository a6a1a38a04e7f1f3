"""What MLX's CUDA backend needs in order to be fast."""

import mlx.core as mx

from . import parts, rows
from .model import Cache

# The quantized product is compiled on first use, once for each height of its tiles.
TILE_HEIGHTS = (16, 32, 64, 128, 256)
# Decode gets cuDNN's attention only on a buffer of a multiple of this many tokens.
_KV_STEP = 256


def in_use() -> bool:
    return mx.default_device() == mx.gpu and mx.cuda.is_available()


def align(cache: Cache) -> None:
    """Rounds the buffers up before a decode step. From there, mlx-lm grows them by whole steps."""
    for layer in cache:
        for part in parts.growing(layer.caches if type(layer) is rows.Rows else [layer]):
            if part.keys is not None and part.keys.shape[2] % _KV_STEP:
                capacity = (part.offset // _KV_STEP + 1) * _KV_STEP
                parts.fill(part, [parts.span_of(part, 0, part.offset)], part.offset, capacity)
