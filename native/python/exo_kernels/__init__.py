"""Threaded, vectorised CPU kernels inside stock MLX, compiled on first use.

Call `install` once, then `adapt` on each model. What the kernels do not cover runs on MLX.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import build, cpu, native
from .toolchain import UnavailableError

if TYPE_CHECKING:
    import mlx.core as mx
    from mlx.nn.layers.base import Module

__all__ = ["UnavailableError", "adapt", "host_call", "install", "ring_sum"]


def install(cache: Path, threads: int) -> str:
    """Route MLX's operations to the kernels, and describe them: "avx2, 2 threads".

    The kernels are compiled into `cache` unless they are there already. With `threads` at 0 they
    use every core that this process may. On UnavailableError, MLX is left as it was.
    """
    from . import patch  # Imports mlx-lm, which takes seconds that a mere build need not pay.

    target = cpu.best_target()
    kernels = build.load(build.ensure(cache, target))
    threads = threads or cpu.usable_cores()  # Only Linux gets this far, and only it can tell.
    kernels.set_threads(threads)
    patch.apply(kernels)
    return f"{target.name}, {threads} thread{'' if threads == 1 else 's'}"


def adapt(model: Module) -> None:
    """Make `model` compute with float32 activations, which the kernels require.

    Matrices, scales and quantization biases keep their type, and lazy weights stay lazy.
    """
    from . import patch, precision

    precision.widen(model)
    patch.align(model)


def host_call(
    x: mx.array, shape: Sequence[int], function: Callable[[memoryview, memoryview], object]
) -> mx.array:
    """A lazy array of x's type, which `function(source, result)` fills. It needs `install`.

    The function runs on the thread of MLX's CPU stream, and must neither raise nor evaluate an
    array. Both views are contiguous bytes, and last until it returns. It needs the GIL, so wait
    for it only in ways that release the GIL, as `mx.eval` does.
    """
    result: mx.array = native.required().host_call(x, shape, function)
    return result


def ring_sum(part: mx.array, previous: int, following: int, rank: int, ranks: int) -> mx.array:
    """The sum of every rank's `part`, over two connected sockets. See `src/ring_sum.h`."""
    total: mx.array = native.required().ring_sum(part, previous, following, rank, ranks)
    return total
