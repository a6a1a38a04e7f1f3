import mlx.core as mx
import pytest
from kernel_checks import (
    assert_close,
    assert_falls_through,
    assert_identical,
    assert_matches_stock,
    kernels_in,
    using,
)
from mlx_lm.models.base import create_causal_mask

from exo_kernels import ops
from exo_runner.engines.mlx import kv_quantization


def attend(queries, keys, values, **options):
    return ops.scaled_dot_product_attention(queries, keys, values, scale=0.2, **options)


def heads(
    batch=2, count=6, kv_count=2, queries=5, keys=21, width=16, value_width=16, dtype=mx.float16
):
    """Views, as models make them: transposed queries, and the used part of a larger cache."""
    return (
        mx.random.normal((batch, queries, count, width)).swapaxes(1, 2),
        mx.random.normal((batch, kv_count, keys + 9, width)).astype(dtype)[:, :, :keys],
        mx.random.normal((batch, kv_count, keys + 9, value_width)).astype(dtype)[:, :, :keys],
    )


@pytest.mark.parametrize("mask", [None, "causal"])
@pytest.mark.parametrize(
    "shape",
    [
        {"queries": 1, "keys": 1},
        {"queries": 1, "keys": 333, "count": 9, "kv_count": 3, "width": 64, "value_width": 64},
        {"queries": 70, "keys": 70, "count": 2, "kv_count": 2},
        {"queries": 19, "keys": 131, "kv_count": 1, "width": 24, "value_width": 80},
        {"queries": 2, "keys": 700, "batch": 1, "count": 3, "kv_count": 1, "width": 12},
    ],
    ids=["first token", "decode", "prefill", "later chunk", "few heads"],
)
@pytest.mark.parametrize("dtype", [mx.float16, mx.bfloat16, mx.float32], ids=str)
def test_matches_stock(kernels, shape, mask, dtype):
    inputs = heads(**shape, dtype=dtype)
    assert_matches_stock(kernels, "Attention", lambda: attend(*inputs, mask=mask))


@pytest.mark.parametrize(
    "make_mask",
    [
        lambda: create_causal_mask(5, 16, window_size=4),
        lambda: create_causal_mask(5, 16, left_padding=mx.array([3, 19])),
        lambda: mx.random.bernoulli(0.5, (2, 6, 5, 21)),
        lambda: mx.random.bernoulli(0.5, (5, 1)),
        lambda: mx.random.normal((21,)).astype(mx.bfloat16),
        lambda: mx.where(create_causal_mask(5, 16, window_size=9), 0.5, -mx.inf),
        lambda: mx.where(create_causal_mask(5, 16), 0.0, mx.finfo(mx.float32).min),
    ],
    ids=["window", "padded rows", "holes", "whole rows", "bias", "minus infinity", "lowest float"],
)
@pytest.mark.parametrize("sinks", [None, mx.array([-90, -1, 0, 0.5, 3, 90])], ids=["", "sinks"])
def test_array_masks_match_stock(kernels, make_mask, sinks):
    inputs, mask = heads(), make_mask()
    assert_matches_stock(kernels, "Attention", lambda: attend(*inputs, mask=mask, sinks=sinks))


def test_keys_and_values_may_differ_in_type(kernels):
    queries, keys, values = heads()
    values, sinks = values.astype(mx.bfloat16), mx.ones(6, mx.bfloat16)
    assert_matches_stock(kernels, "Attention", lambda: attend(queries, keys, values, sinks=sinks))


def test_a_row_that_an_additive_mask_hides_stays_finite(kernels):
    inputs = heads()
    with using(kernels):
        hidden = attend(*inputs, mask=mx.array(-mx.inf))
        assert_identical(hidden, attend(*inputs, mask=mx.array(False)))


def test_large_scores_do_not_overflow(kernels):
    queries, keys, values = heads()
    assert_matches_stock(kernels, "Attention", lambda: attend(queries * 200, keys, values), 1e-4)


def test_a_query_depends_on_neither_chunking_nor_padding(kernels):
    queries, keys, values = heads(batch=1, queries=90, keys=90)
    with using(kernels):
        whole = attend(queries, keys, values, mask="causal")
        chunk = attend(queries[:, :, 33:70], keys[:, :, :70], values[:, :, :70], mask="causal")
        assert_identical(chunk, whole[:, :, 33:70])

        padded = [mx.pad(cache, [(0, 0), (0, 0), (13, 0), (0, 0)]) for cache in (keys, values)]
        mask = create_causal_mask(1, 102, left_padding=mx.array([13]))
        assert_identical(attend(queries[:, :, -1:], *padded, mask=mask), whole[:, :, -1:])


def test_padding_changes_no_bit_over_several_chunks_of_keys(kernels):
    queries, keys, values = heads(batch=1, queries=1, keys=600)
    padded = [mx.pad(cache, [(0, 0), (0, 0), (301, 0), (0, 0)]) for cache in (keys, values)]
    with using(kernels):
        got = attend(queries, *padded, mask=mx.arange(901) >= 301)
        assert_identical(got, attend(queries, keys, values))


@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantized_cache_is_read_in_place(kernels, bits):
    queries, *plain = heads(keys=300, width=64, value_width=96, dtype=mx.float32)
    with using(kernels):
        rows = [kv_quantization.encode(each, bits) for each in plain]
        got = attend(queries, *(kv_quantization.decode(each, bits, mx.float32) for each in rows))
        decoded = kv_quantization.decode(rows[0], bits, mx.float32)
    assert kernels_in(got) == {"Attention", "EncodeKv"}
    assert decoded.dtype == mx.float16
    stock = [kv_quantization.decode(each, bits, mx.float32) for each in rows]
    assert_close(got, attend(queries, *stock), 1e-5)
    assert_close(decoded.astype(mx.float32), stock[0], 1e-3)
    assert_close(stock[0], plain[0], 1 / (2**bits - 1))


def test_other_calls_fall_through(kernels):
    inputs = heads()
    assert_falls_through(kernels, lambda: attend(*inputs, mask="causal", window_size=3))
    assert_falls_through(kernels, lambda: attend(*(a.astype(mx.float16) for a in inputs)))
