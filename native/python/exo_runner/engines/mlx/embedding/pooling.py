"""How a model's hidden states become one vector, as its sentence-transformers files have it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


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


@dataclass(frozen=True)
class Pooling:
    poolings: list[str]
    normalize: bool
    lower_case: bool
    # The most tokens that the model was trained on, if it says.
    longest: int | None

    @classmethod
    def read(cls, folder: Path) -> "Pooling":
        """A folder without these files gets a plain mean, as in sentence-transformers."""
        modules = _settings(folder / "modules.json") or []
        paths = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
        if unknown := paths.keys() - {"Transformer", "Pooling", "Normalize"}:
            raise ValueError(f"modules.json needs {sorted(unknown)}, which exo lacks")
        pooling = {}
        if "Pooling" in paths:
            pooling = json.loads((folder / paths["Pooling"] / "config.json").read_bytes())
        text = _settings(folder / "sentence_bert_config.json") or {}
        return cls(
            poolings=_poolings(pooling),
            normalize="Normalize" in paths,
            lower_case=text.get("do_lower_case", False),
            longest=text.get("max_seq_length"),
        )

    def pool(self, states: Floats) -> Floats:
        vector = np.concatenate([_POOLINGS[name][1](states) for name in self.poolings])
        return vector / max(float(np.linalg.norm(vector)), 1e-12) if self.normalize else vector


def _poolings(settings: dict[str, Any]) -> list[str]:
    if named := settings.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    chosen = [name for name, (key, _) in _POOLINGS.items() if settings.get(f"pooling_mode_{key}")]
    return chosen or ["mean"]


def _settings(path: Path) -> Any:  # noqa: ANN401
    return json.loads(path.read_bytes()) if path.exists() else None
