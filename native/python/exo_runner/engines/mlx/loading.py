"""Reads a rank's share of a model from disk. No code from the folder is run."""

from pathlib import Path
from typing import Any

from mlx_lm.utils import _get_classes, load_config, load_model

from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import Start

from . import device, older_keys
from .adapters import projections
from .folder import readable
from .groups import Group
from .model import Model, Module, PipelineStage
from .tensor import TensorShard
from .vision import idefics

Config = dict[str, Any]

# The node runs these in the environment that has mlx-vlm.
FROM_MLX_VLM = ("deepseek_v4",)


def classes_of(config: Config) -> Any:  # noqa: ANN401
    if config["model_type"] in idefics.TYPES:
        return idefics.Model, idefics.Arguments
    if config["model_type"] in FROM_MLX_VLM:
        from . import deepseek_v4

        return deepseek_v4.Model, deepseek_v4.Arguments
    return _get_classes(config)


def read(folder: Path) -> tuple[Module, Config]:
    """The weights stay lazy."""
    return load_model(
        folder,
        lazy=True,
        model_config=older_keys.added_to(load_config(folder)),
        get_model_classes=classes_of,
        trust_remote_code=False,
    )


def load(start: Start, progress: Progress, group: Group | None = None) -> tuple[Model, Config]:
    """`group` is given for a tensor split, and for nothing else."""
    with readable(Path(start.dir)) as folder:  # MLX keeps the weight files open.
        module, config = read(folder)
    whole = projections.find(module.layers)
    if not group:  # A tensor split first cuts the weights, as MLX lays them out.
        device.adapt(module)
    model: Model
    if group:
        model = TensorShard(module, group)
    elif len(start.shards) > 1:
        shard = start.shards[start.rank]
        model = PipelineStage(module, shard.start_layer, shard.end_layer)
    else:
        model = Model(module)
    model.kv_bits, model.projections = start.kv_bits, whole

    for layer in model.layers:
        model.load_layer(layer)
        progress.layers_loaded += 1
        progress.advance()
    if start.rank == 0 or group:
        model.load_edges()
    return model, config
