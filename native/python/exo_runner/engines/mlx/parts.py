"""Takes mlx-lm's caches apart, and copies their parts. Every copy is lazy.

A growing part has keys and values for each token, so any span of it can be kept, and its end can be
trimmed. Any other part (a sliding window, a recurrence) is state that can only be kept whole.
"""

import copy
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import ArraysCache, CacheList, KVCache, RotatingKVCache

from exo_kernels import ops

from .kv_quantization import EncodedKVCache
from .model import Cache

Part = Any
# Keys and values. It is empty for a part that its layer never writes.
Span = tuple[mx.array, ...]

_GROWING = (KVCache, EncodedKVCache)


def growing(cache: Cache) -> list[Part]:
    return [part for part in _parts(cache) if type(part) in _GROWING]


def stateful(cache: Cache) -> list[Part]:
    return [part for part in _parts(cache) if type(part) not in _GROWING]


def _parts(cache: Cache) -> list[Part]:
    return [p for c in cache for p in (_parts(list(c.caches)) if type(c) is CacheList else [c])]


def span_of(part: Part, start: int, end: int) -> Span:
    return () if part.keys is None else (part.keys[:, :, start:end], part.values[:, :, start:end])


def copy_of(span: Span) -> Span:
    """A bare slice would keep the whole cache alive."""
    return tuple(map(mx.contiguous, span))


def fill(part: Part, spans: list[Span], length: int, capacity: int) -> None:
    """Fills a growing part with the spans' first `length` tokens, allocating `capacity`."""

    def joined(pieces: list[mx.array]) -> mx.array:
        _, heads, _, width = pieces[0].shape
        spare = max(capacity - sum(piece.shape[2] for piece in pieces), 0)
        return ops.concatenate([*pieces, mx.zeros((1, heads, spare, width), pieces[0].dtype)], 2)

    if spans[0]:
        part.keys = joined([keys for keys, _ in spans])
        part.values = joined([values for _, values in spans])
        part.offset = length


def extend(part: Part, span: Span, capacity: int) -> None:
    """Appends a span in place, first growing the part to `capacity` tokens if need be."""
    if not span:
        return
    if part.keys is not None and part.keys.shape[2] >= capacity:
        part.update_and_fetch(*span)
    else:
        held = [span_of(part, 0, part.offset)] if part.offset else []
        fill(part, [*held, span], part.offset + span[0].shape[2], capacity)


def snapshot_of(part: Part) -> Part:
    """A copy that shares buffers until one side writes, and holds no more than it needs."""
    snapshot = copy.deepcopy(part)
    if type(part) is ArraysCache:
        snapshot.cache = [None if state is None else mx.contiguous(state) for state in part.cache]
    elif type(part) is RotatingKVCache and not part.keep and part._idx > part.max_size:
        # After a chunk, a window also holds the tokens that only that chunk could see.
        window = span_of(part, part._idx - part.max_size, part._idx)
        snapshot.keys, snapshot.values = copy_of(window)
        snapshot._idx = part.max_size
    return snapshot


def overwrite(cache: Cache, snapshots: list[Part]) -> None:
    for part, snapshot in zip(stateful(cache), snapshots, strict=True):
        part.__dict__ = copy.deepcopy(snapshot).__dict__
