"""Turns nested lists and dicts of arrays into JSON and raw bytes, and back."""

import math
from typing import Any

import mlx.core as mx
import numpy as np

Tree = Any

_TYPES = {
    str(dtype): dtype
    for dtype in (mx.float32, mx.float16, mx.bfloat16, mx.int32, mx.int64, mx.uint32, mx.bool_)
}


def pack(value: Tree, body: bytearray) -> Tree:
    """Appends the arrays' bytes to the body, and returns the tree with a label in place of each."""
    if isinstance(value, mx.array):
        label = {"array": [str(value.dtype), value.shape, len(body)]}
        if value.size:
            body.extend(np.asarray(mx.contiguous(value).reshape(-1).view(mx.uint8)).data)
        return label
    if isinstance(value, dict):
        return {"fields": {name: pack(item, body) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [pack(item, body) for item in value]
    return value


def unpack(tree: Tree, body: bytes, like: Tree) -> Tree:
    """Arrays take the type of those in `like`: the sender may compute in another."""
    if isinstance(tree, list):
        models = like if isinstance(like, list | tuple) else [None] * len(tree)
        return [unpack(item, body, model) for item, model in zip(tree, models, strict=True)]
    if not isinstance(tree, dict):
        return tree
    if "fields" in tree:
        return {name: unpack(item, body, like[name]) for name, item in tree["fields"].items()}
    type_name, shape, offset = tree["array"]
    dtype, count = _TYPES[type_name], math.prod(shape)
    array = mx.zeros(shape, dtype)
    if count:
        raw = np.frombuffer(body, np.uint8, count * dtype.size, offset)
        array = mx.array(raw).view(dtype).reshape(shape)
    return array.astype(like.dtype) if isinstance(like, mx.array) else array
