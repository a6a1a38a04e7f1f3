"""Runs a computation on stock MLX and on the kernels, and compares the two."""

import io
import re
from contextlib import contextmanager

import mlx.core as mx

from exo_kernels import native

ROUNDING = 0.015  # What rounding the activations to 8 bits may cost.
PREPARING = {"Round", "Pack", "Dequantize", "Angles"}  # They come with another kernel.


@contextmanager
def using(kernels, threads=2):
    kernels.set_threads(threads)
    native.use(kernels)
    try:
        yield
    finally:
        native.use(None)


def activations(*shape):
    """Some builds round them to bfloat16 for weights of that type. These lose nothing by it."""
    return mx.random.normal(shape).astype(mx.bfloat16).astype(mx.float32)


def primitives_in(lazy):
    """The names of the operations that evaluating `lazy` will run."""
    graph = io.StringIO()
    mx.export_to_dot(graph, *(lazy if isinstance(lazy, list) else [lazy]))
    return set(re.findall(r'label ="(\w+)"', graph.getvalue()))


def kernels_in(lazy):
    names = {name.removeprefix("Exo") for name in primitives_in(lazy) if name.startswith("Exo")}
    return names - PREPARING


def assert_close(got, want, tolerance):
    """No element is off by more than `tolerance` times the largest."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert mx.abs(got - want).max().item() <= tolerance * mx.abs(want).max().item()


def assert_identical(got, want):
    assert mx.array_equal(got, want).item()


def assert_matches_stock(kernels, name, compute, tolerance=1e-5):
    """The kernel `name` runs, agrees with MLX, and gives the same bits on any thread count."""
    want = compute()
    with using(kernels, threads=1):
        got = compute()
        assert kernels_in(got) == {name}
        assert_close(got, want, tolerance)
    for threads in (2, 5):
        with using(kernels, threads):
            assert_identical(compute(), got)


def assert_falls_through(kernels, compute):
    want = compute()
    with using(kernels):
        got = compute()
    assert kernels_in(got) == set()
    assert_identical(got, want)
