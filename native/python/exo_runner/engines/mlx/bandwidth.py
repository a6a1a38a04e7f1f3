"""Prints a device's memory bandwidth, in bytes a second."""

import sys
import time

import mlx.core as mx

# Large enough that a GPU's launch overhead hardly counts.
_BYTES = {"gpu": 1 << 30, "cpu": 1 << 24}
_WIDTH = 4096
_PASSES = 5


def measure(device: str) -> int:
    """Multiplies a matrix by a vector, as decoding does."""
    mx.set_default_device(mx.gpu if device == "gpu" else mx.cpu)
    weights = mx.ones((_BYTES[device] // 4 // _WIDTH, _WIDTH), dtype=mx.float32)
    vector = mx.ones((_WIDTH, 1), dtype=mx.float32)
    mx.eval(weights, vector)
    seconds = []
    for _ in range(_PASSES):
        began = time.perf_counter()
        mx.eval(weights @ vector)
        seconds.append(time.perf_counter() - began)
    return int(weights.nbytes / min(seconds))


if __name__ == "__main__":
    print(measure(sys.argv[1]))
