"""Writes a SmolLM2 checkpoint as a 16-bit GGUF: to_gguf.py MODEL_DIR OUTPUT.

llama.cpp's own converter needs PyTorch. This one needs only its gguf package, and MLX.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import mlx.core as mx
import numpy as np


def describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def describe_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    added = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])


def pair_neighbours(weight: mx.array, head_width: int) -> mx.array:
    """The checkpoint's RoPE pairs the two halves of a head, and llama.cpp's adjacent rows."""
    heads = mx.unflatten(weight, 0, (-1, head_width))
    half = head_width // 2
    return mx.stack([heads[:, :half], heads[:, half:]], axis=2).reshape(weight.shape)


def main(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(output, "llama")
    describe_model(writer, config)
    describe_tokenizer(writer, json.loads((folder / "tokenizer.json").read_text()))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    weights = mx.load(str(folder / "model.safetensors"))
    assert isinstance(weights, dict)
    for name in sorted(weights):
        weight = weights.pop(name)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = pair_neighbours(weight, config["hidden_size"] // config["num_attention_heads"])
        weight = weight.astype(mx.float32 if weight.ndim == 1 else mx.float16)
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", np.array(weight))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
