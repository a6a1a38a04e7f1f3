"""Reads a config.json of Transformers 5 as 4 wrote it.

Most of mlx-lm's models know only the older keys, and silently take defaults without them.
"""

from typing import Any

Config = dict[str, Any]

# These have a period under this key, in place of `layer_types`.
_PERIODS = dict.fromkeys(("gemma3_text", "cohere2"), "sliding_window_pattern") | dict.fromkeys(
    ("qwen3_next", "qwen3_5_text", "qwen3_5_moe_text"), "full_attention_interval"
)


def added_to(config: Config) -> Config:
    """A key that the file has stays as it is."""
    older = _rope(config.get("rope_parameters") or {})
    kinds = config.get("layer_types") or []
    if (period := _PERIODS.get(config.get("model_type", ""))) and "full_attention" in kinds:
        older[period] = kinds.index("full_attention") + 1
    if "num_local_experts" in config:
        older["num_experts"] = config["num_local_experts"]
    config = config | {key: value for key, value in older.items() if config.get(key) is None}
    if text := config.get("text_config"):
        config["text_config"] = added_to(text)
    return config


def _rope(parameters: Config) -> Config:
    keys = {}
    if "partial_rotary_factor" in parameters:
        keys["partial_rotary_factor"] = parameters["partial_rotary_factor"]
    if "rope_theta" in (local := parameters.get("sliding_attention") or {}):
        keys["rope_local_base_freq"] = local["rope_theta"]
    if "rope_theta" in (full := parameters.get("full_attention") or parameters):
        kind = full.get("rope_type") or full.get("type") or "default"
        keys["rope_theta"] = full["rope_theta"]
        keys["rope_scaling"] = None if kind == "default" else full | {"type": kind}
    return keys
