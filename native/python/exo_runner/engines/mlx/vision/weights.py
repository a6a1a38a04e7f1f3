"""Reads a tower, from among a model's own files or from a repository that has nothing else."""

import re
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx_vlm.utils import get_model_and_args, load_config, load_model, update_module_configs

from exo_runner.engines.mlx.model import Module

_UNUSED = ("language_model", "audio_tower", "embed_audio")
# The node fetches the same pattern. Both skip hidden files, such as macOS's "._" files.
_SEPARATE_FILES = "*vision*.safetensors"
# Kimi's projector goes by three names.
_PROJECTOR = re.compile(r"^multi_modal_projector\.(mm_projector\.)?")


def read_config(folder: Path, tower: Path | None) -> Any:  # noqa: ANN401
    """A conversion without a tower also lacks `vision_config`, so take the tower's."""
    config = {"text_config": {}, "vision_config": {}} | load_config(folder)
    if tower:
        config["vision_config"] = load_config(tower)["vision_config"]
    classes, _ = get_model_and_args(config)
    settings = classes.ModelConfig.from_dict(config)
    return update_module_configs(settings, classes, config, ["text", "vision"])


def read_own(folder: Path) -> Module:
    return _tower_of(load_model(folder, lazy=True))


def read_separate(folder: Path, tower: Path) -> Module:
    classes, _ = get_model_and_args(load_config(folder))
    model = classes.Model(read_config(folder, tower))

    weights: dict[str, mx.array] = {}
    for file in set(tower.glob(_SEPARATE_FILES)) - set(tower.glob(".*")):
        stored = mx.load(str(file))
        assert isinstance(stored, dict)
        weights |= {_PROJECTOR.sub("mm_projector.", name): each for name, each in stored.items()}
    weights = model.vision_tower.sanitize(model.sanitize(weights))
    _tower_of(model).load_weights(list(weights.items()))  # Strict: missing weights raise.
    model.eval()
    return model


def _tower_of(model: Module) -> Module:
    for name in _UNUSED:
        model.pop(name, None)  # They were never read.
    return model
