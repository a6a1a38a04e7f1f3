"""Sets MLX up for the device that this node computes on."""

import os
import sys
from pathlib import Path

import mlx.core as mx
from mlx.nn.layers.base import Module

import exo_kernels
from exo_kernels import native, slow_paths
from exo_runner.protocol.heartbeat import DeviceStatus
from exo_runner.protocol.messages import Start

# MLX keeps freed buffers for reuse, by default until they fill the machine.
_GPU_BUFFER_CACHE_BYTES = 2 << 30
_CPU_BUFFER_CACHE_BYTES = 128 << 20


def use_device(start: Start, device: str, kernel_cache: Path | None) -> None:
    if device == "gpu":
        _use_gpu(start)
    else:
        _use_cpu(start, kernel_cache)


def device_status() -> DeviceStatus:
    on_gpu = mx.get_active_memory() + mx.get_cache_memory() if mx.is_available(mx.gpu) else 0
    return DeviceStatus(on_gpu, exo_kernels.fallbacks())


def has_kernels() -> bool:
    return native.kernels is not None


def adapt(model: Module) -> None:
    """Has a model compute on the CPU kernels, if they are in use."""
    if has_kernels():
        exo_kernels.adapt(model)


def _use_gpu(start: Start) -> None:
    os.environ["MLX_METAL_FAST_SYNCH"] = "1" if start.fast_synch else "0"  # Read at first use.
    mx.set_default_device(mx.gpu)
    mx.set_cache_limit(_GPU_BUFFER_CACHE_BYTES)
    if mx.metal.is_available():
        # Or macOS pages the weights out between tokens.
        mx.set_wired_limit(int(mx.device_info()["max_recommended_working_set_size"]))


def _use_cpu(start: Start, kernel_cache: Path | None) -> None:
    mx.set_default_device(mx.cpu)
    mx.set_cache_limit(_CPU_BUFFER_CACHE_BYTES)
    if kernel_cache is None:
        reason = "the CPU kernels are turned off"
    else:
        try:
            described = exo_kernels.install(kernel_cache, start.threads)
        except exo_kernels.UnavailableError as error:
            reason = str(error)
        else:
            print(f"CPU kernels: {described}", file=sys.stderr)
            return
    slow_paths.record("all", f"THIS MODEL WILL BE SLOW: it runs on stock MLX, because {reason}")
