import mlx.core as mx
import pytest
from kernel_checks import (
    ROUNDING,
    activations,
    assert_close,
    assert_falls_through,
    assert_identical,
    assert_matches_stock,
    primitives_in,
    using,
)
from mlx import nn

import exo_kernels
from exo_kernels import layers, ops

FLOAT_TYPES = pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16, mx.float32], ids=str)
BITS = pytest.mark.parametrize("bits", [1, 2, 3, 4, 5, 6, 8])


def quantized(columns, depth, dtype=mx.float32, **scheme):
    """A function that multiplies by a random quantized matrix."""
    weight = mx.quantize(mx.random.normal((columns, depth)).astype(dtype), **scheme)
    mx.eval(weight)
    return lambda x, **options: ops.quantized_matmul(x, *weight, **scheme, **options)


def dense(columns, depth, dtype=mx.bfloat16, bias=False):
    layer = layers.Linear(depth, columns, bias=bias)
    layer.set_dtype(dtype)
    return layer


@BITS
@pytest.mark.parametrize("group_size", [32, 64, 128])
@pytest.mark.parametrize(
    ("leading", "columns", "groups", "dtype"),
    [((), 203, 11, mx.bfloat16), ((2, 3), 7, 1, mx.float16), ((67,), 17, 8, mx.float32)],
    ids=["vector", "narrow", "tall"],
)
def test_affine_matches_stock(kernels, dtype, bits, group_size, leading, columns, groups):
    multiply = quantized(columns, groups * group_size, dtype, bits=bits, group_size=group_size)
    x = mx.random.normal((*leading, groups * group_size))
    assert_matches_stock(kernels, "QuantizedMatmul", lambda: multiply(x), ROUNDING)


@pytest.mark.parametrize(
    ("mode", "tolerance"), [("mxfp4", ROUNDING), ("mxfp8", 1e-5), ("nvfp4", 1e-5)]
)
@pytest.mark.parametrize(
    ("leading", "columns", "depth"), [((), 203, 352), ((2, 3), 7, 32), ((67,), 17, 256)]
)
def test_small_floats_match_stock(kernels, mode, tolerance, leading, columns, depth):
    multiply, x = quantized(columns, depth, mode=mode), mx.random.normal((*leading, depth))
    assert_matches_stock(kernels, "QuantizedMatmul", lambda: multiply(x), tolerance)


def whole_numbers():
    """Activations that rounding leaves as they are, and among them the largest and smallest."""
    x = 127 * mx.random.randint(-1, 2, (5, 256)).astype(mx.float32)
    x[0], x[1], x[2] = 127, -127, 0
    return x


@BITS
def test_affine_is_exact_where_rounding_loses_nothing(kernels, bits):
    x, codes = whole_numbers(), mx.random.randint(0, 256, (9, 32 * bits)).astype(mx.uint8)
    codes[0] = 255  # With the rows of 127, the largest sums that the integers must hold.
    scales, biases = mx.random.normal((2, 9, 4))
    assert_matches_stock(
        kernels,
        "QuantizedMatmul",
        lambda: ops.quantized_matmul(x, codes.view(mx.uint32), scales, biases, bits=bits),
    )


@pytest.mark.parametrize(
    ("mode", "bits", "group_size"), [("mxfp4", 4, 32), ("mxfp8", 8, 32), ("nvfp4", 4, 16)]
)
def test_every_small_float_is_read_exactly(kernels, mode, bits, group_size):
    numbers = mx.array([code for code in range(256) if bits == 4 or code % 128 != 127], mx.uint8)
    codes = mx.broadcast_to(numbers[:, None], (numbers.size, 4 * bits)).flatten().view(mx.uint32)
    scales = mx.random.randint(1, 127, (numbers.size, 32 // group_size)).astype(mx.uint8) | 64
    weight = codes.reshape(-1, bits), mx.minimum(scales, 126)
    want = mx.dequantize(*weight, mode=mode, dtype=mx.float32)
    got = kernels.quantized_matmul(mx.eye(32), *weight, None, True, group_size, bits, mode).T
    assert mx.allclose(got, want, rtol=1e-6, atol=0).item()


def test_an_outlier_leaves_the_rest_of_its_row_precise(kernels):
    weight, x = mx.random.normal((40, 256)), mx.random.normal((3, 256))
    weight[:, :64], x[:, 5] = 0, 3000
    weight = mx.quantize(weight)
    weight[1][:, 0] = 0
    assert_matches_stock(
        kernels, "QuantizedMatmul", lambda: ops.quantized_matmul(x, *weight), ROUNDING
    )


@pytest.mark.parametrize("poison", [mx.nan, -mx.nan, mx.inf])
@pytest.mark.parametrize("place", [0, 77, 127])
def test_one_bad_activation_spoils_its_row_and_no_other(kernels, poison, place):
    multiply, x = quantized(9, 128), mx.random.normal((3, 128))
    x[1, place] = poison
    with using(kernels):
        assert mx.isfinite(multiply(x)).sum(axis=1).tolist() == [9, 0, 9]


@FLOAT_TYPES
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    ("leading", "columns", "depth"), [((), 301, 576), ((2, 3), 1, 5), ((67,), 50, 77)]
)
def test_dense_matches_stock(kernels, dtype, bias, leading, columns, depth):
    layer, x = dense(columns, depth, dtype, bias), activations(*leading, depth)
    assert_matches_stock(kernels, "DenseMatmul", lambda: layer(x))


def test_tied_head_matches_stock(kernels):
    embedding, x = layers.Embedding(100, 24), mx.random.normal((2, 24))
    assert_matches_stock(kernels, "DenseMatmul", lambda: embedding.as_linear(x))


def test_every_finite_float16_weight_is_read_exactly(kernels):
    magnitudes = mx.arange(0x7C00, dtype=mx.uint16)
    weight = mx.concatenate([magnitudes, magnitudes | 0x8000]).view(mx.float16)
    assert_identical(kernels.linear(mx.ones(1), weight[:, None]), weight.astype(mx.float32))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::2, 1:, :64],
        lambda x: x[::-1, :, 64:].swapaxes(0, 1),
        lambda x: x[..., ::2],
        lambda x: mx.broadcast_to(x[0, :, :1], (3, 4, 64)),
    ],
    ids=["sliced", "reordered", "scattered", "broadcast"],
)
def test_activations_may_be_views(kernels, view):
    x = view(activations(5, 4, 128))
    layer, multiply = dense(10, 64), quantized(10, 64)
    assert_matches_stock(kernels, "DenseMatmul", lambda: layer(x))
    assert_matches_stock(kernels, "QuantizedMatmul", lambda: multiply(x), ROUNDING)


def test_weights_may_be_shards_of_larger_ones(kernels):
    x, whole = mx.random.normal((3, 128)), mx.random.normal((20, 256))
    shard = [mx.split(part, 2, axis=1)[1] for part in mx.quantize(whole)]
    layer = dense(20, 128)
    layer.weight = whole[:, 128:]
    assert_matches_stock(kernels, "DenseMatmul", lambda: layer(x))
    assert_matches_stock(
        kernels, "QuantizedMatmul", lambda: ops.quantized_matmul(x, *shard), ROUNDING
    )


INTEGER_SCHEMES = pytest.mark.parametrize(
    "scheme",
    [
        *((32, bits, "affine") for bits in (1, 2, 3, 4, 5, 6, 8)),
        (128, 3, "affine"),
        (32, 4, "mxfp4"),
    ],
    ids=str,
)


@INTEGER_SCHEMES
def test_packing_loses_nothing(kernels, scheme):
    parts = mx.quantize(mx.random.normal((3, 45, 256)).astype(mx.bfloat16), *scheme)
    packed = kernels.pack(*[*parts, None][:3], *scheme)
    for got, want in zip(packed, parts, strict=True):
        assert_identical(got, want)


@INTEGER_SCHEMES
def test_a_packed_embedding_is_read_in_place_and_held_once(kernels, scheme):
    layer = nn.Embedding(256, 1024).to_quantized(*scheme)
    ids, x = mx.array([[0, 255, 37], [-1, 16, 15]]), mx.random.normal((2, 1024))
    rows, logits = layer(ids).astype(mx.float32), layer.as_linear(x)
    mx.eval(rows, logits)
    size, before = sum(part.nbytes for part in layer.parameters().values()), in_use()
    with using(kernels):
        exo_kernels.adapt(layer)
        exo_kernels.load(layer)
        assert_close(layer(ids), rows, 1e-6)
        assert_close(layer.as_linear(x), logits, ROUNDING)
        assert not {"ExoPack", "ExoUnpack"} & primitives_in([layer(ids), layer.as_linear(x)])
    assert in_use() - before < size / 4


@pytest.mark.parametrize(("first", "shared"), [(64, True), (3, False)])
def test_whole_panels_of_a_packed_matrix_are_not_packed_again(kernels, first, shared):
    parts, x = mx.quantize(mx.random.normal((150, 64))), mx.random.normal((2, 64))
    packed = kernels.pack(*parts, 64, 4, "affine")
    mx.eval(kernels.stored(packed[0]))
    with using(kernels):
        got = ops.quantized_matmul(x, *(part[first:101] for part in packed))
        assert ("ExoPack" not in primitives_in(got)) == shared
        assert_identical(got, ops.quantized_matmul(x, *parts)[:, first:101])


def in_use():
    mx.synchronize()
    return mx.get_active_memory()


def test_a_row_does_not_depend_on_its_batch(kernels):
    x = mx.random.normal((71, 192))
    schemes = [{"bits": 4}, {"bits": 5}, {"bits": 8}, {"mode": "mxfp4"}, {"mode": "nvfp4"}]
    for multiply in [dense(29, 192), *(quantized(29, 192, **scheme) for scheme in schemes)]:
        with using(kernels):
            pieces = [multiply(piece) for piece in mx.split(x, [1, 4, 37])]
            assert_identical(mx.concatenate(pieces), multiply(x))


def test_a_shapeless_compiled_function_follows_its_input(kernels):
    multiply = quantized(12, 64)
    with using(kernels):
        compiled = mx.compile(multiply, shapeless=True)
        for rows in (2, 5):
            x = mx.random.normal((rows, 64))
            assert_identical(compiled(x), multiply(x))


def test_a_call_that_names_a_stream_falls_through(kernels):
    multiply, x = quantized(64, 64), mx.random.normal((2, 64))
    assert_falls_through(kernels, lambda: multiply(x, stream=mx.cpu))


def test_addmm_matches_stock(kernels):
    x, weight, bias = mx.random.normal((2, 3, 40)), mx.random.normal((21, 40)), mx.arange(21.0)
    assert_matches_stock(kernels, "DenseMatmul", lambda: ops.addmm(bias, x, weight.T))


def test_other_products_fall_through(kernels):
    x, weight, bias = mx.random.normal((2, 8)), mx.random.normal((8, 3)), mx.ones(3)
    assert_falls_through(kernels, lambda: ops.addmm(bias, x, weight, alpha=2))
    assert_falls_through(kernels, lambda: ops.matmul(x, x[0]))
    assert_falls_through(kernels, lambda: ops.matmul(x[0], weight[None]))


def test_16_bit_and_empty_activations_fall_through(kernels):
    layer, multiply = dense(8, 64), quantized(8, 64)
    x = mx.random.normal((2, 64)).astype(mx.bfloat16)
    assert_falls_through(kernels, lambda: layer(x))
    assert_falls_through(kernels, lambda: multiply(x))
    assert_falls_through(kernels, lambda: layer(mx.zeros((0, 64))))


def test_mismatched_shapes_get_the_error_of_mlx(kernels):
    with using(kernels):
        for multiply in dense(8, 64), quantized(8, 64):
            with pytest.raises(ValueError, match="matmul"):
                multiply(mx.zeros((2, 128)))
        with pytest.raises(ValueError, match="broadcast"):
            ops.matmul(mx.zeros((2, 1, 8)), mx.zeros((3, 8, 1)))
