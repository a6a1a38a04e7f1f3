"""Puts an image's features in the place of some tokens' embeddings, in any family's own loop."""

import base64
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import mlx.core as mx
import numpy as np


@dataclass(frozen=True)
class Overlay:
    """It is a part of a plan, since some splits compute the embeddings on every rank."""

    # Places in the chunk, and a row of float32s for each, in base64.
    places: list[int]
    features: str = field(repr=False)

    @classmethod
    def of(cls, places: list[int], features: mx.array) -> "Overlay":
        return cls(places, base64.b64encode(np.array(features.astype(mx.float32)).data).decode())

    def over(self, embeddings: mx.array) -> mx.array:
        rows = np.frombuffer(base64.b64decode(self.features), np.float32)
        features = mx.array(rows).reshape(len(self.places), -1)
        embeddings[0, mx.array(self.places)] = features.astype(embeddings.dtype)
        return embeddings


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
