"""Makes networks report progress to the watchdog as they run."""

from collections.abc import Callable

import mlx.core as mx

from .model import Module


def report_progress(networks: list[Module], tick: Callable[[], None]) -> None:
    """Evaluates each network's layers one at a time, and calls `tick` after each.

    Otherwise a text encoder or a VAE would be one silent computation. On a CPU one layer can
    take minutes, and waiting costs nothing, so there every module with a weight counts.
    """
    on_cpu = mx.default_device() == mx.cpu
    reporting: dict[type, type] = {}
    for network in networks:
        for path, module in network.named_modules():
            if path.rpartition(".")[2].isdigit() or (on_cpu and "weight" in module):
                kind = type(module)
                if kind not in reporting:
                    reporting[kind] = _reporting(kind, tick)
                module.__class__ = reporting[kind]


def _reporting(kind: type, tick: Callable[[], None]) -> type:
    def call(self: Module, *args: object, **kwargs: object) -> object:
        result = kind.__call__(self, *args, **kwargs)
        mx.eval(result)
        tick()
        return result

    return type(kind.__name__, (kind,), {"__call__": call})
