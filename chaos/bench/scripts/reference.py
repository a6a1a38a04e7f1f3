"""Prints a quantized model's perplexity in float32, without exo: reference.py MODEL_DIR < TEXT.

The model is mlx-lm's. NumPy multiplies the dequantized matrices, since MLX would take hours.
"""

import math
import sys
from unittest import mock

import mlx.core as mx
import mlx_lm
import numpy as np
from numpy.typing import NDArray

stock_attention = mx.fast.scaled_dot_product_attention


def dequantize(
    weight: mx.array, scales: mx.array, biases: mx.array, group_size: int, bits: int
) -> NDArray[np.float32]:
    """Also transposes, as every linear layer asks."""
    return np.array(mx.dequantize(weight, scales, biases, group_size, bits)).swapaxes(-1, -2)


def quantized_matmul(
    x: mx.array,
    weight: mx.array,
    scales: mx.array,
    biases: mx.array,
    *,
    group_size: int,
    bits: int,
    **_: object,
) -> mx.array:
    return mx.array(np.array(x) @ dequantize(weight, scales, biases, group_size, bits))


def gather_qmm(
    x: mx.array,
    weight: mx.array,
    scales: mx.array,
    biases: mx.array,
    *,
    rhs_indices: mx.array,
    group_size: int,
    bits: int,
    **_: object,
) -> mx.array:
    experts, chosen = dequantize(weight, scales, biases, group_size, bits), np.array(rhs_indices)
    rows = np.broadcast_to(np.array(x)[..., 0, :], (*chosen.shape, x.shape[-1]))
    result = np.empty((*chosen.shape, experts.shape[-1]), np.float32)
    for index, expert in enumerate(experts):
        result[chosen == index] = rows[chosen == index] @ expert
    return mx.array(result)[..., None, :]


def attention(
    queries: mx.array,
    keys: mx.array,
    values: mx.array,
    *,
    scale: float,
    mask: str | mx.array | None,
    sinks: mx.array | None = None,
) -> mx.array:
    if not isinstance(mask, str) or sinks is not None:  # The only string is "causal".
        return stock_attention(queries, keys, values, scale=scale, mask=mask, sinks=sinks)
    group = queries.shape[1] // keys.shape[1]
    k, v = (np.repeat(np.array(each), group, axis=1) for each in (keys, values))
    scores = np.array(queries * scale) @ k.swapaxes(-1, -2)
    scores += np.triu(np.full(scores.shape[-2:], -np.inf, np.float32), 1)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return mx.array(weights @ v / weights.sum(axis=-1, keepdims=True))


def main(folder: str) -> None:
    mx.set_default_device(mx.cpu)
    model, tokenizer, *_ = mlx_lm.load(folder)
    model.set_dtype(mx.float32)
    tokens = mx.array(tokenizer.encode(sys.stdin.read()))
    with (
        mock.patch.multiple(mx, quantized_matmul=quantized_matmul, gather_qmm=gather_qmm),
        mock.patch.object(mx.fast, "scaled_dot_product_attention", attention),
    ):
        logits = model(tokens[None, :-1])[0]
    actual = mx.take_along_axis(logits, tokens[1:, None], axis=-1)
    print(math.exp(float(mx.mean(mx.logsumexp(logits, axis=-1, keepdims=True) - actual))))


if __name__ == "__main__":
    main(*sys.argv[1:])
