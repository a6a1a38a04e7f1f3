"""Holds the extension module that this process uses."""

from types import ModuleType

kernels: ModuleType | None = None


def use(module: ModuleType | None) -> None:
    global kernels
    kernels = module


def required() -> ModuleType:
    if kernels is None:
        raise RuntimeError("the CPU kernels are not installed")
    return kernels
