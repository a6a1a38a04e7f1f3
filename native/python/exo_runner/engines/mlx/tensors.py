"""MLX's arrays as they travel between ranks."""

import mlx.core as mx
import numpy as np

from exo_runner.protocol.ranks import Tensor


def export(array: mx.array, *also: object) -> Tensor:
    """Waits for the device once, for the array and all else that is given."""
    raw = mx.contiguous(array).reshape(-1).view(mx.uint8)
    mx.eval(raw, *also)
    return Tensor(str(array.dtype).rpartition(".")[2], tuple(array.shape), np.asarray(raw).data)


def array_of(tensor: Tensor) -> mx.array:
    raw = mx.array(np.frombuffer(tensor.data, np.uint8))
    return raw.view(getattr(mx, tensor.dtype)).reshape(tensor.shape)
