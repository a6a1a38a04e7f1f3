"""Tiny random models with towers, built from mlx-vlm's own classes, and pictures for them."""

import io
import json
import re

import mlx.core as mx
import numpy as np
import tiny
from mlx.utils import tree_flatten, tree_map
from mlx_vlm.utils import get_model_and_args, update_module_configs
from PIL import Image

IMAGE, OPENING, CLOSING = 250, 251, 252

# What the larger Gemma 4 models have, and the smaller do not.
BIDIRECTIONAL = {
    "use_bidirectional_attention": "vision",
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
}

_TOWER = {"hidden_size": 16, "intermediate_size": 32, "patch_size": 4}
_QWEN = {
    "vision_config": _TOWER
    | {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "num_position_embeddings": 16},
    "vision_start_token_id": OPENING,
    "vision_end_token_id": CLOSING,
}
# Its tower also feeds three layers, so both ranks of a split have some.
_DEEP = _QWEN | {
    "vision_config": _QWEN["vision_config"] | {"depth": 3, "deepstack_visual_indexes": [0, 1, 2]}
}
_QWEN_PROCESSOR = {"patch_size": 4, "size": {"shortest_edge": 64, "longest_edge": 4096}}
_LAYERED = _TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2}

# What each configuration has beside the language model, and the processor's settings.
FAMILIES = {
    "qwen3_vl": (_DEEP, _QWEN_PROCESSOR),
    "qwen3_vl_moe": (_DEEP, _QWEN_PROCESSOR),
    "qwen3_5": (_QWEN, _QWEN_PROCESSOR),
    "qwen3_5_moe": (_QWEN, _QWEN_PROCESSOR),
    "gemma4": (
        {
            "vision_config": _LAYERED
            | {
                "num_key_value_heads": 2,
                "head_dim": 8,
                "default_output_length": 70,
                "position_embedding_size": 64,
            },
            "boi_token_id": OPENING,
            "eoi_token_id": CLOSING,
        },
        {"image_processor": {"patch_size": 4, "max_soft_tokens": 70}},
    ),
    "kimi_k25": (
        {
            "vision_config": _TOWER
            | {
                "depth": 2,
                "embed_dim": 16,
                "num_heads": 2,
                "init_pos_emb_height": 4,
                "init_pos_emb_width": 4,
            },
            "media_placeholder_token_id": IMAGE,
        },
        {},
    ),
    "idefics3": (
        {
            "vision_config": _LAYERED | {"model_type": "idefics3", "image_size": 16},
            "scale_factor": 2,
        },
        {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}},
    ),
}


def write_model(folder, family, **changes):
    """`changes` are to the language model's settings."""
    text = json.loads((tiny.write_model(folder, family) / "config.json").read_text())
    outer, processor = FAMILIES[family]
    text = text.get("text_config", text) | changes
    if family.startswith("qwen3_5"):  # Half of each head is rotated, and two ranks can share it.
        rope = {"type": "default", "mrope_section": [3, 2, 1], "partial_rotary_factor": 0.5}
        text |= {"head_dim": 24, "linear_num_key_heads": 2}
        text["rope_parameters"] = rope | {"rope_theta": 100.0}
    if family.startswith("qwen3_vl"):
        text["rope_scaling"] = {"type": "default", "mrope_section": [2, 1, 1]}
        text["rope_theta"] = 10.0  # Even the slowest frequency tells near positions apart.
    if family == "gemma4":  # The two libraries have different defaults.
        text["rope_parameters"] = {
            kind: {"rope_theta": 1e4, "rope_type": "default"} for kind in text["layer_types"]
        }
    config = outer | {
        "model_type": family,
        "image_token_id": IMAGE,
        "text_config": text,
        "vocab_size": tiny.VOCABULARY,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "processor_config.json").write_text(json.dumps(processor))

    classes, _ = get_model_and_args(config)
    model = classes.Model(
        update_module_configs(
            classes.ModelConfig.from_dict(config), classes, config, ["text", "vision"]
        )
    )
    model.update(tree_map(lambda w: w + 0.2 * mx.random.normal(w.shape), model.parameters()))
    weights = dict(tree_flatten(model.parameters()))
    mx.save_safetensors(str(folder / "model.safetensors"), weights, {"format": "mlx"})
    return folder


def separate_kimi_tower(folder, tower):
    """Move the tower to a folder of its own, under the publisher's names and in PyTorch's order."""
    config, file = json.loads((folder / "config.json").read_text()), folder / "model.safetensors"
    tower.mkdir()
    (tower / "config.json").write_text(json.dumps({"vision_config": config.pop("vision_config")}))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "processor_config.json").unlink()

    weights = mx.load(str(file))
    moved = {
        re.sub(r"(blocks|final_layernorm)", r"encoder.\1", name).replace("attn.", ""): weight
        for name, weight in weights.items()
        if not name.startswith("language_model.")
    }
    patches = "vision_tower.patch_embed.proj.weight"
    moved[patches] = moved[patches].transpose(0, 3, 1, 2)
    mx.eval(weights)
    mx.save_safetensors(str(tower / "kimi_k26_vision.safetensors"), moved, {"format": "pt"})
    mx.save_safetensors(str(file), {k: v for k, v in weights.items() if "language_model." in k})


def noise(width, height, seed=0):
    """The same seed gives the same bytes, whatever the shape."""
    pixels = np.random.default_rng(seed).integers(0, 256, width * height * 3, np.uint8)
    return Image.fromarray(pixels.reshape(height, width, 3))


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
