import mlx.core as mx
import mlx.nn as nn
import pytest
from kernel_checks import assert_falls_through, assert_identical, assert_matches_stock, patched

FLOAT_TYPES = pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16, mx.float32], ids=str)
ROUNDING = 0.015  # What rounding the activations to 8 bits may cost.


def quantized(columns, depth, dtype=mx.float32, **scheme):
    """A function that multiplies by a random quantized matrix."""
    weight = mx.quantize(mx.random.normal((columns, depth)).astype(dtype), **scheme)
    mx.eval(weight)
    return lambda x, **options: mx.quantized_matmul(x, *weight, **scheme, **options)


def dense(columns, depth, dtype=mx.bfloat16, bias=False):
    layer = nn.Linear(depth, columns, bias=bias)
    layer.set_dtype(dtype)
    return layer


@FLOAT_TYPES
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("group_size", [32, 64, 128])
@pytest.mark.parametrize(
    ("leading", "columns", "groups"), [((), 203, 11), ((2, 3), 7, 1), ((67,), 17, 8)]
)
def test_quantized_matches_stock(kernels, dtype, bits, group_size, leading, columns, groups):
    multiply = quantized(columns, groups * group_size, dtype, bits=bits, group_size=group_size)
    x = mx.random.normal((*leading, groups * group_size))
    assert_matches_stock(kernels, "QuantizedMatmul", lambda: multiply(x), ROUNDING)


@pytest.mark.parametrize("bits", [4, 8])
def test_quantized_is_exact_where_rounding_loses_nothing(kernels, bits):
    x = mx.random.randint(-127, 128, (5, 256)).astype(mx.float32)
    x[:, ::32] = 127
    x[0], x[1], x[2] = 127, -127, 0
    codes = mx.random.randint(0, 256, (9, 32 * bits)).astype(mx.uint8)
    codes[0] = 255  # With the rows of 127, the largest sums that the integers must hold.
    scales, biases = mx.random.normal((2, 9, 4))
    assert_matches_stock(
        kernels,
        "QuantizedMatmul",
        lambda: mx.quantized_matmul(x, codes.view(mx.uint32), scales, biases, bits=bits),
    )


@FLOAT_TYPES
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    ("leading", "columns", "depth"), [((), 301, 576), ((2, 3), 1, 5), ((67,), 50, 77)]
)
def test_dense_matches_stock(kernels, dtype, bias, leading, columns, depth):
    layer, x = dense(columns, depth, dtype, bias), mx.random.normal((*leading, depth))
    assert_matches_stock(kernels, "DenseMatmul", lambda: layer(x))


def test_tied_head_matches_stock(kernels):
    embedding, x = nn.Embedding(100, 24), mx.random.normal((2, 24))
    assert_matches_stock(kernels, "DenseMatmul", lambda: embedding.as_linear(x))


def test_every_finite_float16_weight_is_read_exactly(kernels):
    magnitudes = mx.arange(0x7C00, dtype=mx.uint16)
    weight = mx.concatenate([magnitudes, magnitudes | 0x8000]).view(mx.float16)
    assert_identical(kernels.dense_matmul(mx.ones(1), weight[:, None]), weight.astype(mx.float32))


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
    x = view(mx.random.normal((5, 4, 128)))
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
        kernels, "QuantizedMatmul", lambda: mx.quantized_matmul(x, *shard), ROUNDING
    )


def test_a_row_does_not_depend_on_its_batch(kernels):
    x = mx.random.normal((71, 192))
    for multiply in dense(29, 192), quantized(29, 192, bits=4), quantized(29, 192, bits=8):
        with patched(kernels):
            pieces = [multiply(piece) for piece in mx.split(x, [1, 4, 37])]
            assert_identical(mx.concatenate(pieces), multiply(x))


def test_a_shapeless_compiled_function_follows_its_input(kernels):
    multiply = quantized(12, 64)
    with patched(kernels):
        compiled = mx.compile(multiply, shapeless=True)
        for rows in (2, 5):
            x = mx.random.normal((rows, 64))
            assert_identical(compiled(x), multiply(x))


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ({"bits": 3}, {}),
        ({"mode": "mxfp4"}, {}),
        ({}, {"transpose": False}),
        ({}, {"stream": mx.cpu}),
    ],
    ids=["3-bit", "mxfp4", "untransposed", "stream"],
)
def test_other_quantized_calls_fall_through(kernels, scheme, options):
    multiply, x = quantized(64, 64, **scheme), mx.random.normal((2, 64))
    assert_falls_through(kernels, lambda: multiply(x, **options))


def test_16_bit_and_empty_activations_fall_through(kernels):
    layer, multiply = dense(8, 64), quantized(8, 64)
    x = mx.random.normal((2, 64)).astype(mx.bfloat16)
    assert_falls_through(kernels, lambda: layer(x))
    assert_falls_through(kernels, lambda: multiply(x))
    assert_falls_through(kernels, lambda: layer(mx.zeros((0, 64))))


def test_mismatched_shapes_get_the_error_of_mlx(kernels):
    with patched(kernels):
        for multiply in dense(8, 64), quantized(8, 64):
            with pytest.raises(ValueError, match="matmul"):
                multiply(mx.zeros((2, 128)))
