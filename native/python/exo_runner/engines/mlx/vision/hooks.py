"""Temporary hooks into an unmodified model, for building one graph."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def intercepted(module: Any, change: Callable[[Any], Any]) -> Iterator[None]:  # noqa: ANN401
    """Passes what a module returns through `change`. Python looks `__call__` up on the class."""
    own = type(module)

    def call(self: object, *args: object, **kwargs: object) -> object:
        return change(own.__call__(self, *args, **kwargs))

    object.__setattr__(module, "__class__", type(own.__name__, (own,), {"__call__": call}))
    try:
        yield
    finally:
        object.__setattr__(module, "__class__", own)


@contextlib.contextmanager
def wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Calls of an attribute go to `wrapper`, with the attribute as a first argument."""
    own = getattr(owner, name)
    setattr(owner, name, functools.partial(wrapper, own))
    try:
        yield
    finally:
        setattr(owner, name, own)
