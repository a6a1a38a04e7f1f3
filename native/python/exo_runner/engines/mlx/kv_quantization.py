"""A KV cache of 8 or 4 bits, in the ordinary arrays of mlx-lm's growing caches.

Each token and head has one self-contained row of uint32 words, so spans are cut, joined and sent
as at 16 bits. A row has the codes first, as `mx.quantize` packs them, and then a word for each
group of 32: its float16 scale in the low half, and its float16 bias in the high half. An element
is scale * code + bias.

Keys or values that are not whole groups wide stay as they are. The type tells which is which.
"""

from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import BatchKVCache, CacheList, KVCache

from exo_kernels import native

GROUP = 32
PLAIN_BITS = 16
_FLOAT16_MAX = 65504.0


def encode(x: mx.array, bits: int) -> mx.array:
    """Turns [..., width] into rows of [..., width / 32 * (bits + 1)] words."""
    if native.kernels:
        rows: mx.array = native.kernels.encode_kv(x.astype(mx.float32), bits)
        return rows
    # A bfloat16 outlier would make its group's bias infinite.
    bounded = mx.clip(x.astype(mx.float32), -_FLOAT16_MAX, _FLOAT16_MAX)
    codes, scales, biases = mx.quantize(bounded, GROUP, bits)
    halves = mx.stack([scales, biases], -1).astype(mx.float16).flatten(-2)
    return mx.concatenate([codes, halves.view(mx.uint32)], -1)


def decode(rows: mx.array, bits: int, dtype: mx.Dtype) -> mx.array:
    """The CPU kernels get float16 whatever the `dtype`, as they do from a plain cache."""
    if native.kernels:
        wide: mx.array = native.kernels.decode_kv(rows, bits)
        return wide
    code_words = rows.shape[-1] // (bits + 1) * bits
    halves = rows[..., code_words:].view(mx.float16).astype(mx.float32)
    x = mx.dequantize(rows[..., :code_words], halves[..., ::2], halves[..., 1::2], GROUP, bits)
    return x.astype(dtype)


def quantized(cache: Any, bits: int) -> Any:  # noqa: ANN401
    """One layer's new cache, with its growing parts at `bits`. Windows and recurrences stay."""
    if bits == PLAIN_BITS:
        return cache
    if type(cache) is CacheList:
        cache.caches = tuple(quantized(part, bits) for part in cache.caches)
    return EncodedKVCache(bits) if type(cache) is KVCache else cache


class _Encoding:
    """Goes before one of mlx-lm's caches, which then stores rows without knowing it."""

    # Not `bits`, by which mlx-lm's attention recognises its own quantized cache.
    kv_bits: int
    # Of the keys and the values that the model last gave.
    _dtypes = (mx.float32, mx.float32)

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        """It also takes rows that are encoded already, as a KV transfer brings them."""
        if mx.uint32 not in (keys.dtype, values.dtype):
            self._dtypes = keys.dtype, values.dtype
            keys, values = self._encoded(keys), self._encoded(values)
        fetched: tuple[mx.array, mx.array] = super().update_and_fetch(keys, values)  # type: ignore[misc]
        return fetched

    def keys_and_values(self) -> tuple[mx.array, mx.array]:
        """What `update_and_fetch` returns, and what layers that share this cache read."""
        keys, values = map(self._decoded, super().keys_and_values(), self._dtypes)  # type: ignore[misc]
        return keys, values

    def _encoded(self, x: mx.array) -> mx.array:
        width = x.shape[-1]
        return encode(x, self.kv_bits) if width and not width % GROUP else x

    def _decoded(self, stored: mx.array, dtype: mx.Dtype) -> mx.array:
        return decode(stored, self.kv_bits, dtype) if stored.dtype == mx.uint32 else stored


class EncodedKVCache(_Encoding, KVCache):
    def __init__(self, kv_bits: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.kv_bits = kv_bits

    @classmethod
    def merge(cls, caches: list[Any]) -> "EncodedBatchKVCache":
        return EncodedBatchKVCache(caches)


class EncodedBatchKVCache(_Encoding, BatchKVCache):
    """The padded batch of some sequences' caches. A row of zeros decodes to zeros."""

    def __init__(self, caches: list[Any]) -> None:
        longest = max(cache.offset for cache in caches)
        super().__init__([longest - cache.offset for cache in caches])
        self.kv_bits = caches[0].kv_bits
        if longest:
            # mlx-lm's own merge would give the values the type of the keys.
            self.keys = _left_padded([(each.keys, each.offset) for each in caches], longest)
            self.values = _left_padded([(each.values, each.offset) for each in caches], longest)
            self.offset += longest
            self._idx = longest

    def extract(self, idx: int) -> EncodedKVCache:
        cache = EncodedKVCache(self.kv_bits)
        cache.state = super().extract(idx).state  # type: ignore[no-untyped-call]
        return cache


def _left_padded(held: list[tuple[Any, int]], longest: int) -> Any:  # noqa: ANN401
    """Stacks the first tokens of each array, which is None if its cache is empty."""
    nothing = next(array for array, length in held if length)[:, :, :0]
    spans = [array[:, :, :length] if length else nothing for array, length in held]
    return mx.concatenate(
        [mx.pad(span, [(0, 0), (0, 0), (longest - span.shape[2], 0), (0, 0)]) for span in spans]
    )
