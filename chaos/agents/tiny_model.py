"""Writes a model with random weights, and the tokenizer and the chat template of a real one."""

import json
import shutil
import sys
from pathlib import Path

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm.models import llama

real, folder = Path(sys.argv[1]), Path(sys.argv[2])
stated = json.loads((real / "config.json").read_text())
config = {
    "model_type": "llama",
    "vocab_size": stated["vocab_size"],
    "eos_token_id": stated["eos_token_id"],
    "max_position_embeddings": 131072,
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
}
folder.mkdir(parents=True)
(folder / "config.json").write_text(json.dumps(config))
for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
    shutil.copy(real / name, folder)
model = llama.Model(llama.ModelArgs.from_dict(config))
weights = {name: array.astype(mx.bfloat16) for name, array in tree_flatten(model.parameters())}
mx.save_safetensors(str(folder / "model.safetensors"), weights)
