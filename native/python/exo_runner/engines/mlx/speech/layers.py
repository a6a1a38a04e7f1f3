"""Faster forms of mlx-whisper's layers. On a CPU, stock MLX takes four times as long to encode."""

import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.linear import Linear
from mlx_whisper import whisper

from exo_kernels import native, ops

# A least-squares fit in x², with which x * sigmoid(x * fit) is within 4e-6 of GELU.
_GELU_FIT = (2.282002e-06, -6.191066e-05, -2.459222e-04, 7.293138e-02, 1.595658)
_GELU_FIT_UNTIL = 25.0


@dataclass
class Hooks:
    after_encoder_block: Callable[[], None] = lambda: None
    # Aligning words needs the scores of attention, which the fused kernel does not give.
    wants_scores: bool = False


class Convolution(Module):
    """One of width 3, as a product over its windows."""

    def __init__(self, stock: Any) -> None:  # noqa: ANN401
        super().__init__()  # type: ignore[no-untyped-call]
        self.stride = stock.stride
        self.linear = Linear(1, 1)
        self.linear.weight, self.linear.bias = stock.weight.flatten(1), stock.bias

    def __call__(self, x: mx.array) -> mx.array:
        padded = mx.pad(x, [(0, 0), (1, 1), (0, 0)])
        windows = [padded[:, first : first + x.shape[1] : self.stride] for first in range(3)]
        y: mx.array = self.linear(mx.concatenate(windows, axis=-1))
        return y


def gelu(x: mx.array) -> mx.array:
    """MLX's erf is scalar code, so this borrows the vectorized sigmoid of the SwiGLU kernel."""
    square, fit = mx.minimum(x * x, _GELU_FIT_UNTIL), mx.array(_GELU_FIT[0])
    for coefficient in _GELU_FIT[1:]:
        fit = fit * square + coefficient
    y: mx.array = native.required().swiglu(x * fit, 1 / fit)
    return y


def specialize(model: Any, hooks: Hooks) -> None:  # noqa: ANN401
    class Attention(whisper.MultiHeadAttention):  # type: ignore[misc]
        def qkv_attention(
            self, q: mx.array, k: mx.array, v: mx.array, mask: mx.array | None = None
        ) -> tuple[mx.array, mx.array | None]:
            shape = q.shape
            q, k, v = (x.reshape(*x.shape[:2], self.n_head, -1).swapaxes(1, 2) for x in (q, k, v))
            scale, causal = q.shape[-1] ** -0.5, mask is not None and shape[1] > 1
            mixed = ops.scaled_dot_product_attention(
                q, k, v, scale=scale, mask="causal" if causal else None
            )
            scores = (q * scale) @ k.swapaxes(2, 3) if hooks.wants_scores else None
            return mixed.swapaxes(1, 2).reshape(shape), scores

    class EncoderBlock(whisper.ResidualAttentionBlock):  # type: ignore[misc]
        def __call__(self, x: mx.array) -> tuple[mx.array, None, None]:
            x = super().__call__(x)[0]
            mx.eval(x)
            hooks.after_encoder_block()
            return x, None, None

    for layer in model.modules():
        if isinstance(layer, whisper.MultiHeadAttention):
            object.__setattr__(layer, "__class__", Attention)
    encoder = model.encoder
    for block in encoder.blocks:
        object.__setattr__(block, "__class__", EncoderBlock)
    if native.kernels:
        encoder.conv1, encoder.conv2 = Convolution(encoder.conv1), Convolution(encoder.conv2)
        # The library finds it among its globals, as other model code does `mx`.
        whisper.nn = types.SimpleNamespace(**vars(whisper.nn) | {"gelu": gelu})
