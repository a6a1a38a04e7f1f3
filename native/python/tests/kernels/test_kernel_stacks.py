"""Products with a stack of matrices: the experts of a mixture, and latent attention's heads."""

import mlx.core as mx
import mlx.nn as nn
import pytest
from kernel_checks import (
    ROUNDING,
    activations,
    assert_close,
    assert_falls_through,
    assert_identical,
    assert_matches_stock,
    kernels_in,
    primitives_in,
    using,
)
from mlx_lm.models import deepseek_v3
from mlx_lm.models.cache import KVCache
from mlx_lm.models.mla import MultiLinear
from mlx_lm.models.switch_layers import SwitchGLU, SwitchLinear

import exo_kernels
from exo_kernels import ops

SCHEMES = pytest.mark.parametrize(
    "scheme",
    [
        None,
        {"bits": 4, "group_size": 64},
        {"bits": 6, "group_size": 32},
        {"bits": 4, "group_size": 32, "mode": "mxfp4"},
        {"bits": 8, "group_size": 32, "mode": "mxfp8"},
    ],
    ids=["bf16", "4-bit", "6-bit", "mxfp4", "mxfp8"],
)


def encoded(layer, scheme):
    layer.set_dtype(mx.bfloat16)
    return layer.to_quantized(**scheme) if scheme else layer


def expected(scheme):
    return ("QuantizedMatmul", ROUNDING) if scheme else ("DenseMatmul", 1e-5)


@SCHEMES
@pytest.mark.parametrize(
    ("x_shape", "indices_shape"),
    [((2, 3, 1, 1), (2, 3, 4)), ((2, 3, 4, 1), (2, 3, 4)), ((190, 1), (190,)), ((3,), (2, 1))],
    ids=["shared input", "input per expert", "many tokens", "whole matrices"],
)
def test_experts_match_stock(kernels, scheme, x_shape, indices_shape):
    layer = encoded(SwitchLinear(128, 21, num_experts=5), scheme)
    x, indices = activations(*x_shape, 128), mx.random.randint(0, 5, indices_shape)
    name, tolerance = expected(scheme)
    assert_matches_stock(kernels, name, lambda: layer(x, indices), tolerance)


@pytest.mark.parametrize("quantize", [False, True])
def test_a_token_gets_the_same_from_sorted_and_unsorted_experts(kernels, quantize):
    layer = SwitchGLU(64, 128, num_experts=7)
    if quantize:
        nn.quantize(layer)
    x, indices = mx.random.normal((1, 50, 64)), mx.random.randint(0, 7, (1, 50, 2))
    want = layer(x, indices)
    with using(kernels):
        whole = layer(x, indices)  # mlx-lm sorts from 64 choices on.
        assert_close(whole, want, 2 * ROUNDING)
        assert_identical(layer(x[:, 9:12], indices[:, 9:12]), whole[:, 9:12])


def test_an_index_out_of_range_reads_nothing_beyond_the_stack(kernels):
    layer, x = SwitchLinear(8, 3, num_experts=2, bias=False), mx.random.normal((1, 8))
    with using(kernels):
        assert_identical(layer(x, mx.array([2, -1])), layer(x, mx.array([1, 1])))


def test_gathered_activations_fall_through(kernels):
    x, weight, indices = mx.ones((2, 1, 8)), mx.random.normal((2, 8, 3)), mx.array([1, 0])
    assert_falls_through(kernels, lambda: ops.gather_mm(x, weight, indices, indices))


@SCHEMES
@pytest.mark.parametrize("x_shape", [(2, 3, 1), (2, 1, 37)], ids=["per head", "shared"])
def test_a_matrix_for_each_head_matches_stock(kernels, scheme, x_shape):
    layer = encoded(MultiLinear(64, 24, num_heads=3), scheme)
    x, back = activations(*x_shape, 64), activations(*x_shape, 24)
    name, tolerance = expected(scheme)
    assert_matches_stock(kernels, name, lambda: layer(x), tolerance)
    assert_matches_stock(kernels, "DenseMatmul", lambda: layer(back, transpose=False))


@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16], ids=str)
@pytest.mark.parametrize("quantize", [False, True])
def test_latent_attention_runs_on_the_kernels_from_a_float16_cache(kernels, dtype, quantize):
    sizes = {"hidden_size": 64, "q_lora_rank": 64, "kv_lora_rank": 64, "num_attention_heads": 3}
    widths = {"qk_nope_head_dim": 64, "qk_rope_head_dim": 8, "v_head_dim": 64}
    layer = deepseek_v3.DeepseekV3Attention(deepseek_v3.ModelArgs(**sizes, **widths))
    layer.set_dtype(dtype)
    if quantize:
        nn.quantize(layer)
    exo_kernels.adapt(layer)
    stock_cache, cache = KVCache(), KVCache()
    for length in (11, 1):
        x = mx.random.normal((2, length, 64))
        mask = cache.make_mask(length, return_array=True, window_size=None)
        want = layer(x, mask, stock_cache)
        with using(kernels):
            got = layer(x, mask, cache)
        assert not {"Matmul", "QuantizedMatmul"} & primitives_in(got)
        assert "Attention" in kernels_in(got)
        assert_close(
            got, want, 2 * ROUNDING if quantize else 2e-3 if dtype == mx.float16 else ROUNDING
        )
    assert cache.keys.dtype == mx.float16
