"""How a model's hidden states become one vector, as its sentence-transformers files have it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from exo_runner.protocol.pooling import Floats

from .settings import Settings, read

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {"Identity": lambda x: x, "Tanh": np.tanh}


def _weighted_mean(states: Floats) -> Floats:
    mean: Floats = np.average(states, axis=0, weights=np.arange(1, len(states) + 1))
    return mean


# Keyed by the name in newer configurations, with the flag that older ones set. Flagged modes
# are concatenated in this order.
_POOLINGS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "cls": ("cls_token", lambda states: states[0]),
    "max": ("max_tokens", lambda states: states.max(axis=0)),
    "mean": ("mean_tokens", lambda states: states.mean(axis=0)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda s: s.sum(axis=0) / len(s) ** 0.5),
    "weightedmean": ("weightedmean_tokens", _weighted_mean),
    "lasttoken": ("lasttoken", lambda states: states[-1]),
}


class Pooling:
    def __init__(self, settings: Settings, *, causal: bool = False) -> None:
        """Without those files it is a plain mean, or a `causal` model's last token, normalized."""
        self._modes = _modes(settings.of_module("Pooling")) or ["lasttoken" if causal else "mean"]
        self._steps: list[Callable[[Floats], Floats]] = []
        if causal and not settings.modules:
            self._steps.append(_normalized)
        for name, folder in settings.modules:
            if name in ("Dense", "Normalize"):
                self._steps.append(_dense(folder) if name == "Dense" else _normalized)
            elif name not in ("Transformer", "Pooling"):
                raise ValueError(f"modules.json needs {name}, which exo lacks")

    def pool(self, states: Floats) -> Floats:
        vector = np.concatenate([_POOLINGS[name][1](states) for name in self._modes])
        for step in self._steps:
            vector = step(vector)
        return vector


def _modes(settings: dict[str, Any]) -> list[str]:
    if named := settings.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    return [name for name, (key, _) in _POOLINGS.items() if settings.get(f"pooling_mode_{key}")]


def _normalized(vector: Floats) -> Floats:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _dense(folder: Path) -> Callable[[Floats], Floats]:
    settings = read(folder / "config.json") or {}
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS or settings.get("use_residual"):
        raise ValueError(f"{folder.name} has a residual or an activation that exo lacks")
    stored = mx.load(str(folder / "model.safetensors"))
    assert isinstance(stored, dict)
    weights = {name: np.array(each.astype(mx.float32)) for name, each in stored.items()}
    matrix, bias = weights["linear.weight"], weights.get("linear.bias", 0)
    # A product through BLAS would wake its threads, which then spin beside the kernels'.
    return lambda vector: _ACTIVATIONS[activation](np.einsum("oi,i", matrix, vector) + bias)
