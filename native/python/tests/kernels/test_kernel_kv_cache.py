import mlx.core as mx
import numpy as np
import pytest
from kernel_checks import assert_falls_through, assert_identical, assert_matches_stock, using
from mlx_lm.models import cache

from exo_kernels import ops

CACHES = pytest.mark.parametrize(
    "make_cache",
    [
        cache.KVCache,
        lambda: cache.RotatingKVCache(max_size=8),
        lambda: cache.ChunkedKVCache(chunk_size=8),
        lambda: cache.BatchKVCache(left_padding=[0, 0]),
        lambda: cache.BatchRotatingKVCache(max_size=8, left_padding=[0, 0]),
    ],
    ids=["plain", "rotating", "chunked", "batch", "rotating batch"],
)


def entries(length):
    return mx.random.normal((2, length, 3, 16)).swapaxes(1, 2)


@CACHES
def test_float32_is_stored_as_float16(kernels, make_cache):
    stock, narrowing = make_cache(), make_cache()
    for length in (5, 1, 7, 1, 1):
        keys, values = entries(length), entries(length)
        want = stock.update_and_fetch(keys.astype(mx.float16), values.astype(mx.float16))
        with using(kernels):
            got = narrowing.update_and_fetch(keys, values)
        assert_identical(mx.stack(got), mx.stack(want))
        assert narrowing.keys.dtype == narrowing.values.dtype == mx.float16


def test_bfloat16_is_stored_as_it_is(kernels):
    keys = entries(2).astype(mx.bfloat16)
    with using(kernels):
        assert cache.KVCache().update_and_fetch(keys, keys)[0].dtype == mx.bfloat16


@CACHES
def test_decode_updates_the_cache_in_place(kernels, make_cache):
    kv_cache, addresses = make_cache(), set()
    with using(kernels):
        for _ in range(12):
            fetched = kv_cache.update_and_fetch(entries(1), entries(1))
            attended = ops.scaled_dot_product_attention(entries(1), *fetched, scale=1)
            del fetched
            mx.eval(attended)
            mx.synchronize()
            addresses.add(np.asarray(kv_cache.keys).ctypes.data)
    assert len(addresses) == 1


@pytest.mark.parametrize("axis", [2, -2])
def test_joining_entries_matches_stock(kernels, axis):
    whole = mx.random.normal((2, 3, 900, 10)).astype(mx.float16)
    parts = [whole[:, :, 7:800, :5], whole[:, :, :1, ::2], mx.contiguous(whole[..., 5:])[:, :, 3:]]
    assert_matches_stock(kernels, "Concatenate", lambda: ops.concatenate(parts, axis=axis), 0)


def test_other_joins_fall_through(kernels):
    part = entries(3).astype(mx.float16)
    assert_falls_through(kernels, lambda: ops.concatenate([part, part]))
    assert_falls_through(kernels, lambda: ops.concatenate([part, part], axis=None))
    assert_falls_through(kernels, lambda: ops.concatenate([part, part[:, :, :0]], axis=2))
    with using(kernels), pytest.raises(ValueError, match="concatenate"):
        ops.concatenate([part, part[:1]], axis=2)


def test_rounding_is_to_the_nearest_with_ties_to_even(kernels):
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    x = np.concatenate([x, -x])
    got = np.asarray(kernels.to_float16(mx.array(x)))
    assert np.array_equal(got.view(np.uint16), x.astype(np.float16).view(np.uint16))


def test_large_numbers_saturate_and_nan_stays(kernels):
    got = kernels.to_float16(mx.array([65520, -1e30, mx.inf, mx.nan]))
    assert got[:3].tolist() == [65504, -65504, 65504]
    assert mx.isnan(got[3]).item()
