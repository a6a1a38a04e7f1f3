"""Puts the kernels in front of the MLX functions that mlx-lm's models call."""

import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import mlx.core as mx
from mlx.nn.layers.base import Module
from mlx.nn.layers.embedding import Embedding
from mlx.nn.layers.linear import Linear
from mlx_lm.models import activations, cache

from . import native, precision

Operation = Callable[..., mx.array]
Kernel = Callable[..., mx.array | None]  # None means that the call is not covered.
Update = Callable[..., tuple[mx.array, mx.array]]

_KV_CACHES = (
    cache.KVCache,
    cache.RotatingKVCache,
    cache.ChunkedKVCache,
    cache.BatchKVCache,
    cache.BatchRotatingKVCache,
)
_undo = ExitStack()


def apply(kernels: ModuleType) -> None:
    """Patch MLX with `kernels`, in place of any that were applied before."""
    remove()
    native.use(kernels)
    _undo.callback(native.use, None)

    def linear(layer: Linear | Embedding, x: mx.array) -> mx.array | None:
        y: mx.array | None = kernels.linear(x, layer["weight"])
        return y + layer["bias"] if y is not None and "bias" in layer else y

    def addmm(c: mx.array, a: mx.array, b: mx.array) -> mx.array | None:
        y: mx.array | None = kernels.matmul(a, b)
        return y + c if y is not None and c.shape in (y.shape, y.shape[-1:]) else None

    for owner, name, kernel in [
        (mx.array, "__matmul__", kernels.matmul),
        (mx, "matmul", kernels.matmul),
        (mx, "concatenate", kernels.concatenate),
        (mx, "addmm", addmm),
        (mx, "gather_mm", kernels.gather_mm),
        (mx, "gather_qmm", kernels.gather_qmm),
        (mx, "quantized_matmul", kernels.quantized_matmul),
        (mx.fast, "scaled_dot_product_attention", kernels.attention),
        (mx.fast, "rms_norm", kernels.rms_norm),
        (mx.fast, "rope", kernels.rope),
        (Linear, "__call__", linear),
        (Embedding, "as_linear", linear),
    ]:
        _replace(owner, name, _prefer(kernel, getattr(owner, name)))
    for embedding in precision.EMBEDDINGS:
        _replace(embedding, "__call__", _widening_output(embedding.__call__))
    for projection in precision.CACHE_PROJECTIONS:
        _replace(projection, "__call__", _widening_input(projection.__call__))
    narrow = _prefer(kernels.to_float16, _unchanged)
    for kind in _KV_CACHES:
        _replace(kind, "update_and_fetch", _narrowing(kind.update_and_fetch, narrow))
    _replace_imported(activations.swiglu, _prefer(kernels.swiglu, activations.swiglu))


def remove() -> None:
    """Give MLX its own functions back."""
    _undo.close()


def align(model: Module) -> None:
    """Have each matrix copied, when it is evaluated, to memory that the kernels read faster."""
    if kernels := native.kernels:
        model.apply(_prefer(kernels.aligned, _unchanged))


def _unchanged(x: mx.array) -> mx.array:
    return x


def _prefer(kernel: Kernel, stock: Operation) -> Operation:
    """Try `kernel` first. Arguments that it has never heard of go to `stock` as well."""

    @functools.wraps(stock)
    def call(*args: Any, **kwargs: Any) -> mx.array:  # noqa: ANN401
        try:
            result = kernel(*args, **kwargs)
        except TypeError:
            result = None
        return stock(*args, **kwargs) if result is None else result

    return call


def _widening_output(lookup: Operation) -> Operation:
    def call(embedding: Embedding, x: mx.array) -> mx.array:
        rows = lookup(embedding, x)
        return rows.astype(mx.float32) if precision.is_widened(embedding) else rows

    return call


def _widening_input(project: Operation) -> Operation:
    def call(layer: Module, x: mx.array, transpose: bool = True) -> mx.array:
        return project(layer, x.astype(mx.float32) if precision.is_widened(layer) else x, transpose)

    return call


def _narrowing(update: Update, narrow: Operation) -> Update:
    """A cache takes the type of what it is first given, so this is all that it needs."""

    def call(kv_cache: object, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        return update(kv_cache, narrow(keys), narrow(values))

    return call


def _replace(owner: object, name: str, tuned: Operation | Update) -> None:
    _undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, tuned)


def _replace_imported(stock: Operation, tuned: Operation) -> None:
    """Replace a function that models import by name, so that each module holds its own copy."""
    _undo.callback(_rebind, tuned, stock)
    _rebind(stock, tuned)


def _rebind(old: Operation, new: Operation) -> None:
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("mlx_lm.models."):
            names = vars(module)
            names.update({name: new for name, value in names.items() if value is old})
