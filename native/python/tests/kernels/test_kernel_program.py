"""Captured graphs of any shape: views, lowered operations, fusion and what is left to MLX."""

import random

import mlx.core as mx
import pytest
from kernel_checks import assert_identical
from mlx import nn


def captured(kernels, function, *inputs, tokens=1):
    """A function that replays, and the primitives that it leaves to MLX."""
    placeholders = [kernels.placeholder(each.shape, each.dtype) for each in inputs]
    program, _, _, left = kernels.compile(placeholders, [function(*placeholders)], [], tokens)
    return lambda *given: kernels.run(program, given, lambda: None)[0][0], left


LOWERED = {
    "arithmetic": lambda x: (x + 1) * x / (mx.abs(x) + 2) - x[0],
    "exp": mx.exp,
    "sigmoid": mx.sigmoid,
    "tanh": mx.tanh,
    "gelu": lambda x: x * (1 + mx.erf(x / 2**0.5)),
    "powers": lambda x: x**3 - x**2 + mx.square(-x),
    "roots": lambda x: mx.rsqrt(mx.abs(x) + 1) + mx.sqrt(mx.abs(x)),
    "clip": lambda x: mx.clip(x, -1, 2),
    "softmax": lambda x: mx.softmax(x, axis=-1),
    "sums": lambda x: x.sum(0) + x.sum(-1, keepdims=True)[0] + x.sum(1)[0],
    "top k": lambda x: mx.take_along_axis(x, mx.argpartition(x, -3, axis=-1)[..., -3:], -1),
    "rows": lambda x: x[mx.array([[1, -1], [0, 1]])],
    "join": lambda x: mx.concatenate([x, x[..., :2] * 2], -1),
}


@pytest.mark.parametrize("name", LOWERED)
@pytest.mark.parametrize("scale", [1e-3, 1, 15])
def test_a_lowered_operation_matches_stock(kernels, name, scale):
    x = scale * mx.random.normal((2, 3, 37))
    replay, left = captured(kernels, LOWERED[name], x, tokens=6)
    assert left == set()
    assert mx.allclose(replay(x), LOWERED[name](x), rtol=1e-5, atol=1e-5 * scale).item()


@pytest.mark.parametrize("name", ["exp", "sigmoid", "tanh", "clip", "arithmetic"])
def test_infinity_and_nan_go_as_in_stock(kernels, name):
    x = mx.array([[mx.inf, -mx.inf, mx.nan, 200, -200, 0]] * 2)
    replay, _ = captured(kernels, LOWERED[name], x)
    assert mx.allclose(replay(x), LOWERED[name](x), atol=1e-30, equal_nan=True).item()


def random_step(draw, x):
    axis = draw.randrange(x.ndim)
    along = [slice(None)] * axis
    return draw.choice(
        [
            lambda: x.transpose(draw.sample(range(x.ndim), x.ndim)),
            lambda: x[
                (*along, slice(draw.randrange(x.shape[axis]), None, draw.choice([1, 2, -1])))
            ],
            lambda: x.reshape(-1, x.shape[axis], 1),
            lambda: x.reshape(x.shape[axis], 1, -1),
            lambda: mx.split(x, [x.shape[axis] // 2], axis)[1],
            lambda: mx.stack([x, -x], axis) if x.ndim < 5 else x.flatten(0, 2),
            lambda: mx.broadcast_to(x.flatten(1)[:, None], (len(x), 2, x.size // len(x))),
            lambda: x + mx.roll(x, 1, axis),
            lambda: x * 2 + 1,
            lambda: x - x[(*along, slice(1))],
            lambda: x + x.sum(axis, keepdims=True),
            lambda: mx.where(x > 3, x, 1 - x),
            lambda: mx.cumsum(x, axis) % 7,
        ]
    )()


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_match_stock(best_kernels, seed):
    """Small whole numbers, so that no order of summing matters."""
    best_kernels.set_threads(3)
    for graph in range(40):

        def function(x, graph=graph):
            draw = random.Random(100 * seed + graph)
            for _ in range(7):
                x = random_step(draw, x)
            return x

        inputs = mx.random.randint(-4, 5, (2, 2, 3, 4, 6)).astype(mx.float32)
        replay, _ = captured(best_kernels, function, inputs[0], tokens=[1, 2, 6, 24][graph % 4])
        for x in inputs:
            assert_identical(replay(x), function(x))


def test_an_operation_without_a_kernel_runs_on_mlx_within_the_replay(kernels):
    layer, x = nn.Conv1d(8, 8, 2), mx.random.normal((1, 5, 8))
    replay, left = captured(kernels, lambda x: mx.argsort(layer(x * 2) + 1), x)
    assert left >= {"Convolution", "ArgSort"}
    for each in (x, -x):
        assert_identical(replay(each), mx.argsort(layer(each * 2) + 1))


def test_buffers_are_reused(best_kernels):
    x = y = best_kernels.placeholder((64, 1024), mx.float32)
    for _ in range(50):
        y = mx.cumsum(y, 0) + 1
    _, size, _, _ = best_kernels.compile([x], [y], [], 64)
    assert size <= 4 * x.nbytes


def test_other_inputs_are_refused(best_kernels):
    replay, _ = captured(best_kernels, mx.exp, mx.ones(4))
    with pytest.raises(ValueError, match="not the inputs"):
        replay(mx.ones(5))
