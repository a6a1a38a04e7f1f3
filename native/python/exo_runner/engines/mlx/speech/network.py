"""Loads mlx-whisper's network from either layout."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.nn.layers.quantized import quantize
from mlx_lm.utils import load_config
from mlx_whisper import whisper

import exo_kernels
from exo_runner.engines.mlx import device
from exo_runner.engines.mlx.folder import readable
from exo_runner.frontend.language import read_generation_config
from exo_runner.protocol.heartbeat import Progress

from .layers import Hooks, specialize

# From OpenAI's names, which MLX keeps, to those of Transformers.
_DIMENSIONS = {
    "n_mels": "num_mel_bins",
    "n_audio_ctx": "max_source_positions",
    "n_audio_state": "d_model",
    "n_audio_head": "encoder_attention_heads",
    "n_audio_layer": "encoder_layers",
    "n_vocab": "vocab_size",
    "n_text_ctx": "max_target_positions",
    "n_text_state": "d_model",
    "n_text_head": "decoder_attention_heads",
    "n_text_layer": "decoder_layers",
}
# From the names of weights in Transformers to those here, in order.
_RENAMES = [
    (r"^model\.", ""),
    (r"^encoder\.layer_norm", "encoder.ln_post"),
    (r"^decoder\.layer_norm", "decoder.ln"),
    (r"^decoder\.embed_positions\.weight", "decoder.positional_embedding"),
    ("embed_tokens", "token_embedding"),
    (r"\.layers\.", ".blocks."),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    (r"\.fc", ".mlp"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
]
# The first is a copy of the token embedding, and the others are computed.
_UNUSED = ("proj_out.", "encoder.embed_positions.", "encoder.positional_embedding")


def load(folder: Path, progress: Progress, hooks: Hooks) -> Any:  # noqa: ANN401
    with readable(folder) as files:
        config = load_config(files)
        weights = _read_weights(files)
    names = [field.name for field in fields(whisper.ModelDimensions)]
    sizes = {name: config.get(name) or config[_DIMENSIONS[name]] for name in names}
    dtype = weights["encoder.conv1.weight"].dtype
    if mx.default_device() == mx.cpu:
        dtype = mx.float32
    model = whisper.Whisper(whisper.ModelDimensions(**sizes), dtype)
    model.dtype = dtype
    if scheme := config.get("quantization"):
        options = {key: scheme[key] for key in ("group_size", "bits", "mode") if key in scheme}
        quantize(model, **options, class_predicate=lambda path, _: f"{path}.scales" in weights)

    heads = weights.pop("alignment_heads", model.alignment_heads)
    stated = read_generation_config(str(folder)).get("alignment_heads")
    # A distilled model may keep its teacher's, for layers that it lacks.
    if stated and max(layer for layer, _ in stated) < len(model.decoder.blocks):
        heads = mx.array(stated)
    del model["alignment_heads"]
    for name in weights:
        if ".conv" in name or "positional" in name:  # No kernel widens these.
            weights[name] = weights[name].astype(dtype)
    model.load_weights(list(weights.items()))
    model.alignment_heads = np.array(heads)

    specialize(model, hooks)
    device.adapt(model)
    for block in model.encoder.blocks + model.decoder.blocks:
        exo_kernels.load(block)
        progress.layers_loaded += 1
        progress.advance()
    return model


def _read_weights(folder: Path) -> dict[str, mx.array]:
    weights: dict[str, mx.array] = {}
    for file in sorted(folder.glob("model*.safetensors")) or [folder / "weights.safetensors"]:
        weights.update(mx.load(str(file)))  # type: ignore[arg-type]
    if any(".layers." in name for name in weights):
        for old, new in _RENAMES:
            weights = {re.sub(old, new, name): weight for name, weight in weights.items()}
        for name in ("encoder.conv1.weight", "encoder.conv2.weight"):
            weights[name] = mx.contiguous(weights[name].swapaxes(1, 2))
    return {name: weight for name, weight in weights.items() if not name.startswith(_UNUSED)}
