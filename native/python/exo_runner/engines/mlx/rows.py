"""Batches sequences of different lengths without padding their caches or copying them.

The model sees one cache with a row for each sequence, so it reads its weights once for all. Only
attention runs row by row, each on the sequence's own plain cache.
"""

from dataclasses import dataclass
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import KVCache, RotatingKVCache

from exo_kernels import attention, routing

from .kv_quantization import EncodedKVCache

KINDS = (KVCache, EncodedKVCache, RotatingKVCache)


@dataclass(frozen=True, slots=True)
class _ByRow:
    """Passes through a model in place of an array. A model that looks inside it raises."""

    items: list[Any]


class Rows:
    __slots__ = ("caches",)

    def __init__(self, caches: list[Any]) -> None:
        self.caches = caches

    @property
    def offset(self) -> mx.array:
        return mx.array([cache.offset for cache in self.caches])

    @property
    def state(self) -> list[object]:
        return [cache.state for cache in self.caches]

    def make_mask(self, *args: object, **kwargs: object) -> _ByRow:
        return _ByRow([cache.make_mask(*args, **kwargs) for cache in self.caches])

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[_ByRow, _ByRow]:
        count = len(self.caches)
        rows = zip(self.caches, mx.split(keys, count), mx.split(values, count), strict=True)
        fetched = [cache.update_and_fetch(key, value) for cache, key, value in rows]
        return _ByRow([key for key, _ in fetched]), _ByRow([value for _, value in fetched])

    def extract(self, row: int) -> object:
        return self.caches[row]


def _attend_by_row(
    attend: attention.Attention,
    queries: mx.array,
    keys: Any,  # noqa: ANN401
    values: Any,  # noqa: ANN401
    **options: Any,  # noqa: ANN401
) -> mx.array:
    if not isinstance(keys, _ByRow):
        return attend(queries, keys, values, **options)
    count, mask = len(keys.items), options.pop("mask", None)
    masks = [None] * count if mask is None else mask.items
    rows = zip(mx.split(queries, count), keys.items, values.items, masks, strict=True)
    return mx.concatenate([attend(q, k, v, mask=m, **options) for q, k, v, m in rows])


def install() -> None:
    """Teach the attention of every model that has been loaded to take rows."""
    routing.route_functions()
    attention.wrap(_attend_by_row)
