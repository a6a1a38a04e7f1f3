"""mlx-lm lacks Idefics3 and SmolVLM, whose language model is a Llama under other names."""

import re
from typing import Any

import mlx.core as mx
from mlx_lm.models import llama

TYPES = ("idefics3", "smolvlm")

# As the publisher names the weights, and as mlx-vlm does.
_LAYERS = re.compile(r"^(model\.text_model|language_model)\.(?!lm_head)")
_HEAD = re.compile(r"^(language_model\.)?lm_head\.")


class Arguments:
    @staticmethod
    def from_dict(config: dict[str, Any]) -> Any:  # noqa: ANN401
        own = {
            "model_type": "llama",
            "tie_word_embeddings": config.get("tie_word_embeddings", False),
        }
        return llama.ModelArgs.from_dict(config["text_config"] | own)  # type: ignore[no-untyped-call]


class Model(llama.Model):
    def sanitize(self, weights: dict[str, mx.array]) -> Any:  # noqa: ANN401
        kept = {
            _LAYERS.sub("model.", _HEAD.sub("lm_head.", name)): weight
            for name, weight in weights.items()
            if _LAYERS.match(name) or _HEAD.match(name)
        }
        return super().sanitize(kept)  # type: ignore[no-untyped-call]
