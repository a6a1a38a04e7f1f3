import mlx.core as mx
import pytest
from kernel_checks import assert_falls_through, assert_matches_stock
from mlx_lm.models import llama

from exo_kernels import ops

SHAPES = pytest.mark.parametrize("shape", [(3,), (2, 5, 64), (130, 203)], ids=str)


@SHAPES
@pytest.mark.parametrize("dtype", [None, mx.bfloat16, mx.float32], ids=str)
def test_rms_norm_matches_stock(kernels, shape, dtype):
    x = mx.random.normal(shape)
    weight = None if dtype is None else mx.random.normal(shape[-1:]).astype(dtype)
    assert_matches_stock(kernels, "RmsNorm", lambda: ops.rms_norm(x, weight, 0.01))


@SHAPES
@pytest.mark.parametrize("spread", [1, 100])
def test_swiglu_matches_stock_in_a_model_imported_earlier(kernels, shape, spread):
    gate, x = spread * mx.random.normal((2, *shape))
    assert_matches_stock(kernels, "Swiglu", lambda: llama.swiglu(gate, x))


def rope(x, dims=20, **options):
    defaults = {"traditional": False, "base": 10000.0, "scale": 1.0, "offset": 0}
    return ops.rope(x, dims, **defaults | options)


@pytest.mark.parametrize("traditional", [False, True])
@pytest.mark.parametrize("shape", [(3, 1, 20), (3, 41, 5, 20)], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"offset": 300},
        {"offset": mx.array(17)},
        {"offset": mx.array([-4, 0, 90])},
        {"dims": 6, "scale": 0.25},
        {"base": None, "freqs": mx.arange(1.0, 11.0) ** 2, "offset": 5},
    ],
    ids=["offset", "array offset", "offset per row", "partial", "custom frequencies"],
)
def test_rope_matches_stock(kernels, traditional, shape, options):
    x = mx.random.normal(shape).swapaxes(1, -2)
    assert_matches_stock(kernels, "Rope", lambda: rope(x, traditional=traditional, **options), 1e-4)


def test_other_calls_fall_through(kernels):
    x = mx.random.normal((2, 3, 20))
    narrow = x.astype(mx.bfloat16)
    assert_falls_through(kernels, lambda: ops.rms_norm(narrow, None, 0.01))
    assert_falls_through(kernels, lambda: rope(narrow))
    assert_falls_through(kernels, lambda: llama.swiglu(x, x[0]))
