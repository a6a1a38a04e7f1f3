"""Tiny models with random weights, built from mlx-lm's own classes.

`python tiny.py FOLDER` writes a Llama there, for the Go tests.
"""

import json
import re
import sys
from pathlib import Path

import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten, tree_map
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers.convert_slow_tokenizer import bytes_to_unicode

from exo_runner.engines.mlx.loading import classes_of
from exo_runner.engines.mlx.vision import idefics

LAYERS = 4
WINDOW = 8
CONTEXT = 4096
GROUP = 32
# Every byte is the token of that number. These come after them.
BEGIN, END = 256, 257
VOCABULARY = 258

TEMPLATE = (
    "<s>{% for m in messages %}"
    "{% if m.content == 'raise' %}{{ raise_exception('not this') }}{% endif %}"
    "[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]"
)

_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "max_position_embeddings": CONTEXT,
    "tie_word_embeddings": False,
}
# In this order, a short slice lacks one of the two kinds of layer.
_WINDOWED = {
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
}
_EXPERTS = {
    "num_experts": 4,
    "num_local_experts": 4,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "norm_topk_prob": True,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
}
_SHARED_EXPERTS = _EXPERTS | {
    "n_shared_experts": 1,
    "first_k_dense_replace": 1,
    "n_group": 1,
    "topk_group": 1,
    "routed_scaling_factor": 1.0,
}
_LATENT = _SHARED_EXPERTS | {
    "num_key_value_heads": 4,
    "kv_lora_rank": 16,
    "q_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 8,
    "v_head_dim": 8,
}
_GATED_DELTA = {
    "linear_num_value_heads": 2,
    "linear_num_key_heads": 1,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_conv_kernel_dim": 4,
    "full_attention_interval": 2,
    "partial_rotary_factor": 0.5,
    "shared_expert_intermediate_size": 32,
}

_GRANITE = {
    "attention_bias": False,
    "attention_multiplier": 0.3,
    "embedding_multiplier": 2.0,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}
_SPARSE_LATENT = _LATENT | {"index_head_dim": 16, "index_n_heads": 8, "index_topk": WINDOW}
_MINIMAX = _EXPERTS | {"shared_intermediate_size": 0, "rotary_dim": 4}
_GEMMA_4 = _EXPERTS | {
    "sliding_window": WINDOW,
    "global_head_dim": 16,
    "num_global_key_value_heads": 1,
    "tie_word_embeddings": True,
    "vocab_size_per_layer_input": VOCABULARY,
    "top_k_experts": 2,
}

# Changes after which a family's cache can be quantized. Some derive a head from the hidden size.
WHOLE_GROUPS = {"hidden_size": 4 * GROUP} | dict.fromkeys(
    ["head_dim", "global_head_dim", "kv_lora_rank", "index_head_dim"], GROUP
)

# Families that wrap a language model, whose settings go in "text_config".
_WRAPPERS = ("gemma4", "idefics3", "smolvlm", "kimi_k25", "qwen3_vl", "qwen3_vl_moe")

FAMILIES = {
    "llama": {"tie_word_embeddings": True},
    "idefics3": {},
    "smolvlm": {},
    "mistral": _WINDOWED,
    "qwen2": {},
    "qwen3": {},
    "qwen3_moe": _EXPERTS,
    "qwen3_next": _EXPERTS | _GATED_DELTA,
    "qwen3_5": _GATED_DELTA,
    "qwen3_5_moe": _EXPERTS | _GATED_DELTA,
    "qwen3_vl": {"tie_word_embeddings": True},
    "qwen3_vl_moe": _EXPERTS,
    "deepseek_v3": _LATENT,
    "deepseek_v32": _SPARSE_LATENT,
    "kimi_k2": _LATENT | {"q_lora_rank": None},
    "kimi_k25": _LATENT,
    "glm4_moe_lite": _LATENT,
    "glm_moe_dsa": _SPARSE_LATENT
    | {
        "topk_method": "noaux_tc",
        "scoring_func": "sigmoid",
        "moe_layer_freq": 1,
        "attention_bias": False,
        "rope_parameters": {"rope_theta": 10000.0, "rope_type": "default"},
    },
    "minimax": _MINIMAX | {"use_qk_norm": False},
    "minimax_m2": _MINIMAX,
    "step3p5": _WINDOWED
    | {
        "num_attention_groups": 2,
        "attention_other_setting": {"num_attention_heads": 6, "num_attention_groups": 2},
        "moe_num_experts": 4,
        "moe_top_k": 2,
        "moe_intermediate_size": 32,
        "share_expert_dim": 32,
        "swiglu_limits": [0, 0, 1, 1],
    },
    # Like the small ones: every layer has an input of its own, and the last shares keys and values.
    "gemma4": _GEMMA_4
    | {
        "layer_types": ["full_attention", *["sliding_attention"] * 3],
        "num_kv_shared_layers": 1,
        "hidden_size_per_layer_input": 32,
    },
    # Like the large ones: experts beside the MLP, and keys that serve as values.
    "gemma4_text": _GEMMA_4
    | _WINDOWED
    | {
        "num_kv_shared_layers": 0,
        "hidden_size_per_layer_input": 0,
        "enable_moe_block": True,
        "attention_k_eq_v": True,
    },
    "glm4_moe": _SHARED_EXPERTS
    | {
        "rope_scaling": None,
        "use_qk_norm": True,
        "attention_bias": False,
        "partial_rotary_factor": 0.5,
    },
    "gpt_oss": _EXPERTS | _WINDOWED,
    "gemma3_text": {"sliding_window": WINDOW, "sliding_window_pattern": 2},
    "phi3": {},
    "granite": _GRANITE | {"mlp_bias": False},
    "granitemoe": _EXPERTS | _GRANITE,
    "granitemoehybrid": _EXPERTS
    | _GRANITE
    | {
        "layer_types": ["mamba", "attention", "mamba", "attention"],
        "shared_intermediate_size": 32,
        "mamba_n_heads": 8,
        "mamba_d_head": 8,
        "mamba_d_state": 32,
        "mamba_d_conv": 4,
        "mamba_n_groups": 1,
        "mamba_proj_bias": False,
        "mamba_conv_bias": True,
    },
    "smollm3": {"no_rope_layer_interval": 2},
    "nemotron_h": _SHARED_EXPERTS
    | {
        "hybrid_override_pattern": ["M", "-", "*", "E"],
        "moe_shared_expert_intermediate_size": 32,
        "moe_latent_size": 32,
        "attention_bias": False,
        "mamba_num_heads": 4,
        "mamba_head_dim": 8,
        "mamba_proj_bias": True,
        "ssm_state_size": 32,
        "conv_kernel": 4,
        "n_groups": 1,
        "mlp_bias": True,
        "layer_norm_epsilon": 1e-5,
        "use_bias": False,
        "use_conv_bias": True,
    },
    # Never split, and its cache has no batched form.
    "llama4": {
        "text_config": _COMMON
        | _EXPERTS
        | {
            "model_type": "llama4_text",
            "num_experts_per_tok": 1,
            "attention_bias": False,
            "attention_chunk_size": 64,
            "interleave_moe_layer_step": 2,
            "intermediate_size_mlp": 64,
            "rope_scaling": None,
            "use_qk_norm": True,
        }
    },
}


def write_model(folder: Path, family="llama", changes=None, quantization=None) -> Path:
    """`changes` replace those settings that the family has."""
    folder.mkdir(parents=True, exist_ok=True)
    config = _COMMON | FAMILIES[family] | {"model_type": family}
    config |= {key: value for key, value in (changes or {}).items() if config.get(key)}
    if family in _WRAPPERS:
        config = {"model_type": family, "vocab_size": VOCABULARY, "text_config": config}
    stored = config | ({"quantization": quantization} if quantization else {})
    (folder / "config.json").write_text(json.dumps(stored))

    mx.random.seed(1)
    model_class, arguments_class = classes_of(config)
    model = model_class(arguments_class.from_dict(config))
    # With its initial weights a model barely attends, and would hide a wrong mask or cache.
    model.update(tree_map(lambda w: w + 0.2 * mx.random.normal(w.shape), model.parameters()))
    if quantization:
        nn.quantize(model, class_predicate=_has_whole_groups, **quantization)
    prefix = "model.text_model." if family in idefics.TYPES else "model."
    weights = {re.sub(r"^model\.", prefix, k): v for k, v in tree_flatten(model.parameters())}
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    write_tokenizer(folder)
    return folder


def _has_whole_groups(_, module):
    return hasattr(module, "to_quantized") and module.weight.shape[-1] % GROUP == 0


def write_alphabet_model(folder: Path) -> Path:
    """Follows each byte with the next, and ends after "z", whatever the machine's rounding."""
    write_model(folder, "qwen2")
    weights = mx.load(str(folder / "model.safetensors"))
    embedding = weights["model.embed_tokens.weight"]
    embedding /= mx.linalg.norm(embedding, axis=1, keepdims=True)
    rigged = {name: mx.zeros_like(weight) for name, weight in weights.items()} | {
        "model.embed_tokens.weight": embedding,
        "model.norm.weight": mx.ones_like(weights["model.norm.weight"]),
        "lm_head.weight": 20 * mx.roll(embedding, 1, axis=0),
    }
    mx.eval(rigged)
    mx.save_safetensors(str(folder / "model.safetensors"), rigged)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [END, ord("{")]}))
    return folder


def write_tokenizer(folder: Path) -> None:
    letters = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokenizer = Tokenizer(models.BPE(letters, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", BEGIN)])
    tokenizer.save(str(folder / "tokenizer.json"))
    # It names no end token, so that a random answer is as long as its test asks.
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    write_model(Path(sys.argv[1]))
