"""Loads a model's folder with mflux, working around quirks of published repositories."""

from pathlib import Path
from typing import Any

from mflux.models.common.config.model_config import AVAILABLE_MODELS
from mflux.models.common.weights.loading.weight_loader import WeightLoader

from .model import Family, Module

# Each network's tree of lazy weights, by mflux's names.
Stored = dict[str, Any]

_shards_in_index = WeightLoader._indexed_shard_names


def _shards_in_current_index(folder: Path) -> list[str] | None:
    """Quantized copies keep the original's index, which names none of their files."""
    names: list[str] | None = _shards_in_index(folder)
    return names if names and any((folder / name).exists() for name in names) else None


WeightLoader._indexed_shard_names = staticmethod(_shards_in_current_index)


def read(folder: Path, family: Family, variant: type, definition: type) -> tuple[Module, Stored]:
    """Returns mflux's model, whose missing weights are random, and the files' own weights."""
    whole = variant(model_path=str(folder), model_config=AVAILABLE_MODELS[family.name])
    return whole, WeightLoader.load(definition, str(folder)).components
