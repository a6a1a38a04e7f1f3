"""Routes the functions that model code calls to the kernels. MLX itself is never changed.

Model code finds `mx` and `swiglu` among its own module's globals, and that is where they are
replaced.
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType

import mlx.core as mx
from mlx_lm.models import activations, cache, switch_layers

from . import attention, matmul_operator, native, ops

MODEL_CODE = ("mlx_lm.models.", "mlx_vlm.models.")

KV_CACHES = (
    cache.KVCache,
    cache.RotatingKVCache,
    cache.ChunkedKVCache,
    cache.BatchKVCache,
    cache.BatchRotatingKVCache,
)

_Update = Callable[..., tuple[mx.array, mx.array]]
_stock_swiglu: Callable[[mx.array, mx.array], mx.array] = activations.swiglu
_stock_sort: Callable[..., object] = switch_layers._gather_sort
_stock_unsort: Callable[..., mx.array] = switch_layers._scatter_unsort


def _swiglu(gate: mx.array, x: mx.array) -> mx.array:
    y: mx.array | None = native.kernels.swiglu(gate, x) if native.kernels else None
    return ops.fell_back("swiglu", _stock_swiglu(gate, x), [gate, x]) if y is None else y


def _sort_by_expert(x: mx.array, indices: mx.array) -> object:
    """The kernels group tokens by expert themselves, without a copy of each for every choice."""
    return (x, indices, None) if native.kernels else _stock_sort(x, indices)


def _unsort(x: mx.array, order: mx.array | None, shape: object = None) -> mx.array:
    return x if order is None else _stock_unsort(x, order, shape)


def _copy_of(module: ModuleType, **replaced: object) -> ModuleType:
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module), **replaced)
    return copy


_MX = _copy_of(
    mx,
    matmul=ops.matmul,
    addmm=ops.addmm,
    gather_mm=ops.gather_mm,
    quantized_matmul=ops.quantized_matmul,
    gather_qmm=ops.gather_qmm,
    concatenate=ops.concatenate,
    fast=_copy_of(
        mx.fast,
        scaled_dot_product_attention=attention.attend,
        rms_norm=ops.rms_norm,
        rope=ops.rope,
    ),
)

# A global of model code, what it holds, and what it is given instead.
ROUTES: tuple[tuple[str, object, object], ...] = (
    ("mx", mx, _MX),
    ("swiglu", _stock_swiglu, _swiglu),
    ("_gather_sort", _stock_sort, _sort_by_expert),
    ("_scatter_unsort", _stock_unsort, _unsort),
)


def route_functions() -> None:
    """Applies ROUTES to the model code that has been imported. A GPU needs no more than this."""
    for module in _model_code():
        for name, stock, routed in ROUTES:
            if vars(module).get(name) is stock:
                setattr(module, name, routed)


def route_to_kernels() -> None:
    """Also routes `@`, and has KV caches store float32 as float16."""
    route_functions()
    for module in _model_code():
        matmul_operator.route(module)
    _narrow_caches()


def _model_code() -> list[ModuleType]:
    return [module for name, module in sys.modules.copy().items() if name.startswith(MODEL_CODE)]


@functools.cache
def _narrow_caches() -> None:
    """Models make their own caches and tell them apart by class, so subclasses would not do."""
    for kind in KV_CACHES:
        kind.update_and_fetch = _narrowing(kind.update_and_fetch)  # type: ignore[method-assign]


def _narrowing(update: _Update) -> _Update:
    """A cache takes the type of what it is first given, so this is all that it needs."""

    def call(kv_cache: object, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        return update(kv_cache, _narrow(keys), _narrow(values))

    return call


def _narrow(x: mx.array) -> mx.array:
    narrow: mx.array | None = native.kernels.to_float16(x) if native.kernels else None
    return x if narrow is None else narrow
