"""MLX's heavy functions under their own signatures, each on a kernel if one covers the call.

A kernel returns None for a call that it does not cover. MLX then takes the call, and it counts as
a fallback. Without kernels, these are MLX's functions and no more.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import TypeAlias, cast

import mlx.core as mx

from . import native, slow_paths

Stream: TypeAlias = mx.Stream | mx.Device | None
Mask: TypeAlias = mx.array | str | None


def linear(x: mx.array, weight: mx.array) -> mx.array:
    """x @ weight.T"""
    if (kernels := native.kernels) and (y := kernels.linear(x, weight)) is not None:
        return cast(mx.array, y)
    return fell_back("matmul", x @ weight.T, [x, weight])


def matmul(a: mx.array, b: mx.array, /, *, stream: Stream = None) -> mx.array:
    if (kernels := _kernels(stream)) and (y := kernels.matmul(a, b)) is not None:
        return cast(mx.array, y)
    return fell_back("matmul", mx.matmul(a, b, stream=stream), [a, b], stream=stream)


def addmm(
    c: mx.array,
    a: mx.array,
    b: mx.array,
    /,
    alpha: float = 1.0,
    beta: float = 1.0,
    *,
    stream: Stream = None,
) -> mx.array:
    if (kernels := _kernels(stream)) and alpha == beta == 1:
        y: mx.array | None = kernels.matmul(a, b)
        if y is not None and c.shape in (y.shape, y.shape[-1:]):
            return y + c
    result = mx.addmm(c, a, b, alpha, beta, stream=stream)
    return fell_back("addmm", result, [a, b, c], alpha=alpha != 1, beta=beta != 1, stream=stream)


def gather_mm(
    a: mx.array,
    b: mx.array,
    /,
    lhs_indices: mx.array | None = None,
    rhs_indices: mx.array | None = None,
    *,
    sorted_indices: bool = False,
    stream: Stream = None,
) -> mx.array:
    arguments = a, b, lhs_indices, rhs_indices
    if (kernels := _kernels(stream)) and (y := kernels.gather_mm(*arguments)) is not None:
        return cast(mx.array, y)
    result = mx.gather_mm(*arguments, sorted_indices=_sorted(sorted_indices), stream=stream)
    return fell_back("gather_mm", result, [a, b], lhs_indices=lhs_indices, stream=stream)


def quantized_matmul(
    x: mx.array,
    w: mx.array,
    /,
    scales: mx.array,
    biases: mx.array | None = None,
    transpose: bool = True,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
    *,
    stream: Stream = None,
) -> mx.array:
    arguments = x, w, scales, biases, transpose, group_size, bits, mode
    if (kernels := _kernels(stream)) and (y := kernels.quantized_matmul(*arguments)) is not None:
        return cast(mx.array, y)
    result = mx.quantized_matmul(*arguments, stream=stream)
    return fell_back("quantized_matmul", result, [x, w, scales], stream=stream)


def gather_qmm(
    x: mx.array,
    w: mx.array,
    /,
    scales: mx.array,
    biases: mx.array | None = None,
    lhs_indices: mx.array | None = None,
    rhs_indices: mx.array | None = None,
    transpose: bool = True,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
    global_scale: mx.array | None = None,
    *,
    sorted_indices: bool = False,
    stream: Stream = None,
) -> mx.array:
    scheme = group_size, bits, mode, global_scale
    arguments = x, w, scales, biases, lhs_indices, rhs_indices, transpose, *scheme
    if (kernels := _kernels(stream)) and (y := kernels.gather_qmm(*arguments)) is not None:
        return cast(mx.array, y)
    return fell_back(
        "gather_qmm",
        mx.gather_qmm(*arguments, sorted_indices=_sorted(sorted_indices), stream=stream),
        [x, w, scales],
        lhs_indices=lhs_indices,
        transpose=not transpose,
        global_scale=global_scale,
        stream=stream,
    )


def scaled_dot_product_attention(
    q: mx.array,
    k: mx.array,
    v: mx.array,
    *,
    scale: float,
    window_size: int = -1,
    mask: Mask = None,
    sinks: mx.array | None = None,
    force_fused: bool = False,
    stream: Stream = None,
) -> mx.array:
    if (kernels := _kernels(stream)) and window_size < 0:
        y: mx.array | None = kernels.attention(q, k, v, scale, mask, sinks)
        if y is not None:
            return y
    result = mx.fast.scaled_dot_product_attention(
        q,
        k,
        v,
        scale=scale,
        window_size=window_size,
        mask=mask,
        sinks=sinks,
        force_fused=force_fused,
        stream=stream,
    )
    return fell_back("attention", result, [q, k, v], window_size=window_size >= 0, stream=stream)


def rms_norm(
    x: mx.array, weight: mx.array | None, eps: float, *, stream: Stream = None
) -> mx.array:
    if (kernels := _kernels(stream)) and (y := kernels.rms_norm(x, weight, eps)) is not None:
        return cast(mx.array, y)
    result = mx.fast.rms_norm(x, weight, eps, stream=stream)
    return fell_back("rms_norm", result, [x], stream=stream)


def rope(
    a: mx.array,
    dims: int,
    *,
    traditional: bool,
    base: float | None,
    scale: float,
    offset: int | mx.array,
    freqs: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    if kernels := _kernels(stream):
        y: mx.array | None = kernels.rope(a, dims, traditional, base, scale, offset, freqs)
        if y is not None:
            return y
    result = mx.fast.rope(
        a,
        dims,
        traditional=traditional,
        base=base,
        scale=scale,
        offset=offset,
        freqs=freqs,
        stream=stream,
    )
    return fell_back("rope", result, [a], stream=stream)


def concatenate(
    arrays: Sequence[mx.array], axis: int | None = 0, *, stream: Stream = None
) -> mx.array:
    """The kernel is for KV caches. Other concatenations are cheap, and not reported."""
    if axis in (2, -2) and (kernels := _kernels(stream)):
        y: mx.array | None = kernels.concatenate(arrays, axis)
        if y is not None:
            return y
    return mx.concatenate(list(arrays), axis, stream=stream)


def fell_back(name: str, result: mx.array, operands: list[mx.array], **unusual: object) -> mx.array:
    """Records that MLX computes `result`. `unusual` has options that kernels lack, if given."""
    if not native.kernels or mx.default_device() != mx.cpu or operands[0].size == 0:
        return result
    if given := [key for key, value in unusual.items() if value is not None and value is not False]:
        reason = f"no kernel takes this {' or '.join(given)}"
    elif operands[0].dtype != mx.float32:
        reason = f"its activations are {_type_of(operands[0])}, and the kernels take float32"
    else:
        shapes = ", ".join(f"{_type_of(each)}{list(each.shape)}" for each in operands)
        reason = f"no kernel takes these operands: {shapes}"
    slow_paths.record_operation(name, reason)
    return result


def _kernels(stream: Stream) -> ModuleType | None:
    """Kernels run on the default stream."""
    return native.kernels if stream is None else None


def _sorted(claimed: bool) -> bool:
    """With kernels, `routing` has kept the model from sorting."""
    return claimed and not native.kernels


def _type_of(array: mx.array) -> str:
    return str(array.dtype).removeprefix("mlx.core.")
