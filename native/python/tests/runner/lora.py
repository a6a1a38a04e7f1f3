"""Random LoRA adapters for the tiny models, and what mlx-lm itself makes of them."""

import json

import mlx.core as mx
from mlx.utils import tree_flatten, tree_map
from mlx_lm.tuner.utils import linear_to_lora_layers, load_adapters
from mlx_lm.utils import load_model

from exo_runner.engines.mlx.loading import classes_of

RANK, SCALE = 4, 2.0


def write_adapter(base, folder, seed=1):
    """In mlx-lm's format, on every projection."""
    model, _ = load_model(base, get_model_classes=classes_of)
    model.freeze()
    parameters = {"rank": RANK, "scale": SCALE, "dropout": 0.0}
    linear_to_lora_layers(model, len(model.layers), parameters)
    mx.random.seed(seed)
    weights = tree_map(lambda w: 0.1 * mx.random.normal(w.shape), model.trainable_parameters())
    folder.mkdir(parents=True)
    own = {name: weight for name, weight in tree_flatten(weights) if ".lora_" in name}
    mx.save_safetensors(str(folder / "adapters.safetensors"), own)
    config = {"model": str(base), "num_layers": len(model.layers), "lora_parameters": parameters}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def as_peft(adapter, folder, **config):
    weights = {
        f"base_model.model.{name[:-1]}{name[-1].upper()}.weight": weight.T
        for name, weight in mx.load(str(adapter / "adapters.safetensors")).items()
    }
    folder.mkdir(parents=True)
    mx.save_safetensors(str(folder / "adapter_model.safetensors"), weights)
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK * SCALE} | config
    (folder / "adapter_config.json").write_text(json.dumps(settings), "utf-8-sig")
    return folder


def adapted(base, adapter):
    model, _ = load_model(base, get_model_classes=classes_of)
    return load_adapters(model, adapter) if adapter else model
