"""The kernel-backed classes that `adapt` gives a model's layers. Each extends the stock one.

The kernels take float32 activations. Those layers widen through which 16-bit numbers enter, and
type promotion carries float32 on from there.
"""

import functools

import mlx.core as mx
from mlx.nn.layers import embedding, linear, normalization, positional_encoding, quantized
from mlx.nn.layers.base import Module
from mlx_lm.models import mla

from . import native, ops

_PARTS = ("weight", "scales", "biases")
_SCHEME = ("group_size", "bits", "mode")


class Linear(linear.Linear):
    def __call__(self, x: mx.array) -> mx.array:
        return _with_bias(self, ops.linear(x, self["weight"]))


class QuantizedLinear(quantized.QuantizedLinear):
    def __call__(self, x: mx.array) -> mx.array:
        return _with_bias(self, _quantized_product(self, x))


class Embedding(embedding.Embedding):
    def __call__(self, x: mx.array) -> mx.array:
        rows: mx.array = self["weight"][x]
        return rows.astype(mx.float32)

    def as_linear(self, x: mx.array) -> mx.array:
        return ops.linear(x, self["weight"])


class QuantizedEmbedding(quantized.QuantizedEmbedding):
    def __call__(self, x: mx.array) -> mx.array:
        kernels = native.kernels
        rows: mx.array | None = kernels.embed(x, *_quantized(self)) if kernels else None
        if rows is None:
            rows = super().__call__(x)  # type: ignore[no-untyped-call]
        return rows.astype(mx.float32)

    def as_linear(self, x: mx.array) -> mx.array:
        return _quantized_product(self, x)


class RMSNorm(normalization.RMSNorm):
    def __call__(self, x: mx.array) -> mx.array:
        return ops.rms_norm(x, self["weight"], self.eps)


class RoPE(positional_encoding.RoPE):
    def __call__(self, x: mx.array, offset: int | mx.array = 0) -> mx.array:
        return ops.rope(
            x,
            self.dims,
            traditional=self.traditional,
            base=self.base if self._freqs is None else None,
            scale=self.scale,
            offset=offset,
            freqs=self._freqs,
        )


# Latent attention feeds these two from a 16-bit KV cache. Their products are routed as model code.
class MultiLinear(mla.MultiLinear):
    def __call__(self, x: mx.array, transpose: bool = True) -> mx.array:
        y: mx.array = super().__call__(x.astype(mx.float32), transpose)  # type: ignore[no-untyped-call]
        return y


class QuantizedMultiLinear(mla.QuantizedMultiLinear):
    def __call__(self, x: mx.array, transpose: bool = True) -> mx.array:
        y: mx.array = super().__call__(x.astype(mx.float32), transpose)  # type: ignore[no-untyped-call]
        return y


CLASSES = (
    Linear,
    QuantizedLinear,
    Embedding,
    QuantizedEmbedding,
    RMSNorm,
    RoPE,
    MultiLinear,
    QuantizedMultiLinear,
)


def adapt(model: Module) -> None:
    for layer in model.modules():  # type: ignore[no-untyped-call]
        object.__setattr__(layer, "__class__", _backed(layer.__class__))
        _pack(layer)
    model.apply(_prepare)


def _pack(layer: Module) -> None:
    if native.kernels and "scales" in layer and all(hasattr(layer, name) for name in _SCHEME):
        parts = native.kernels.pack(*_quantized(layer)) or []
        for name, part in zip(_PARTS, parts, strict=False):
            layer[name] = part


def _quantized(layer: Module) -> list[object]:
    return [*map(layer.get, _PARTS), *(getattr(layer, name) for name in _SCHEME)]


@functools.cache
def _backed(own: type) -> type:
    for ours in CLASSES:
        stock = ours.__bases__[0]
        if own is stock:
            return ours
        if issubclass(own, stock) and not issubclass(own, ours):
            return type(own.__name__, (own, ours), {})  # Its `super()` now leads to ours.
    return own


def _prepare(parameter: mx.array) -> mx.array:
    """Vectors would otherwise be converted at every step. Aligned matrices are read faster."""
    if parameter.ndim == 1 and parameter.dtype in (mx.bfloat16, mx.float16):
        return parameter.astype(mx.float32)
    if not native.kernels or native.kernels.is_packed(parameter):
        return parameter
    aligned: mx.array | None = native.kernels.aligned(parameter)
    return parameter if aligned is None else aligned


def _with_bias(layer: Module, y: mx.array) -> mx.array:
    return y + layer["bias"] if "bias" in layer else y


def _quantized_product(layer: QuantizedLinear | QuantizedEmbedding, x: mx.array) -> mx.array:
    weight = layer["weight"], layer["scales"], layer.get("biases")
    return ops.quantized_matmul(x, *weight, True, layer.group_size, layer.bits, layer.mode)
