"""Injects image features and positions into mlx-lm's text models, on any rank of any split.

A step whose sequences have no image never comes here.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx

from exo_kernels import routing
from exo_kernels.attention import wrapped as wrapped_attention
from exo_runner.engines.mlx import tensors
from exo_runner.engines.mlx.model import Model, Module
from exo_runner.protocol.ranks import Overlay

from .hooks import intercepted, wrapped


@contextlib.contextmanager
def with_images(model: Model, overlay: Overlay | None, shifts: list[int]) -> Iterator[None]:
    """`shifts` has, for each row, what its images have added to the positions of later tokens."""
    with contextlib.ExitStack() as stack:
        rotate = None
        if overlay and overlay.positions:
            rotate = functools.partial(_rotate_on_grid, overlay)
        elif shifts:
            rotate = functools.partial(_rotate_shifted, shifts)
        if rotate:
            for attention in model.rotary:
                stack.enter_context(wrapped(attention, "rope", rotate))
        if overlay:
            places, levels = mx.array(overlay.places), tensors.array_of(overlay.features)
            replace = functools.partial(_replace_rows, places, levels[0])
            stack.enter_context(intercepted(model.embedding, replace))
            deep = range(model.first_layer + 1, len(levels))
            for level, layer in zip(deep, model.layers, strict=False):
                add = functools.partial(_add_to_rows, places, levels[level])
                stack.enter_context(intercepted(layer, add))
        if overlay and overlay.bidirectional:
            routing.route_functions()
            attend = functools.partial(_attend_bidirectionally, overlay.places)
            stack.enter_context(wrapped_attention(attend))
        yield


def _replace_rows(places: mx.array, features: mx.array, embeddings: mx.array) -> mx.array:
    embeddings[0, places] = features.astype(embeddings.dtype)
    return embeddings


def _add_to_rows(places: mx.array, features: mx.array, hidden: mx.array) -> mx.array:
    return hidden.at[0, places].add(features.astype(hidden.dtype))


def _rotate_shifted(shifts: list[int], rope: Module, x: mx.array, offset: int | mx.array) -> Any:  # noqa: ANN401
    return rope(x, offset=offset + (mx.array(shifts) if len(shifts) > 1 else shifts[0]))


def _rotate_on_grid(overlay: Overlay, rope: Module, x: mx.array, **_: object) -> mx.array:
    """The model's own rotation, once for each axis, so that any scaling of it is kept."""
    tokens = x.swapaxes(0, 2)  # As rows of a batch, each can have a position of its own.
    time, height, width = (rope(tokens, offset=mx.array(each)) for each in overlay.positions)
    axes = mx.array(_axes(overlay.sections, rope.dims, x.shape[-1]))
    return mx.where(axes == 1, height, mx.where(axes == 2, width, time)).swapaxes(0, 2)


def _axes(sections: list[int], rotated: int, channels: int) -> list[int]:
    """Each channel's mRoPE axis. The axes interleave, and time takes the remainder."""
    half = [i % 3 if i // 3 < sections[i % 3] else 0 for i in range(rotated // 2)]
    return half * 2 + [0] * (channels - rotated)


def _attend_bidirectionally(
    places: list[int],
    attend: Callable[..., mx.array],
    queries: mx.array,
    keys: mx.array,
    values: mx.array,
    mask: mx.array | str | None = None,
    **options: object,
) -> mx.array:
    """The chunk's own keys are the last, however many a window has dropped before them."""
    length = queries.shape[2]
    earlier = keys.shape[2] - length
    if not isinstance(mask, mx.array):
        mask = mx.arange(length)[:, None] + earlier >= mx.arange(earlier + length)
    within = mx.zeros(earlier + length, mx.bool_)
    within[mx.array(places) + earlier] = True
    return attend(queries, keys, values, mask=mask | (within[earlier:, None] & within), **options)
