"""The attention function that all model code calls, on any device. The runner wraps it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import mlx.core as mx

from . import ops

# Has the arguments of mx.fast.scaled_dot_product_attention. A wrapper first gets what it wraps.
Attention = Callable[..., mx.array]

_lasting: Attention = ops.scaled_dot_product_attention
_scoped: ContextVar[Attention | None] = ContextVar("attention", default=None)


def attend(q: mx.array, k: mx.array, v: mx.array, **options: object) -> mx.array:
    return (_scoped.get() or _lasting)(q, k, v, **options)


@functools.cache
def wrap(wrapper: Attention) -> None:
    """Every later call goes through `wrapper`: once, however often it is given."""
    global _lasting
    _lasting = functools.partial(wrapper, _lasting)


@contextlib.contextmanager
def wrapped(wrapper: Attention) -> Iterator[None]:
    """This thread's calls go through `wrapper` meanwhile."""
    token = _scoped.set(functools.partial(wrapper, _scoped.get() or _lasting))
    try:
        yield
    finally:
        _scoped.reset(token)
