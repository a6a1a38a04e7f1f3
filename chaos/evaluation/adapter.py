"""adapter.py MODEL_DIR MODEL_ID FOLDER TEXT writes a random LoRA adapter, as mlx-lm's trainer does.

It prints the log probabilities of the text's tokens under mlx-lm with that adapter, in float32.
"""

import json
import sys
from pathlib import Path

import mlx.core as mx
import mlx_lm
from mlx.utils import tree_flatten, tree_map
from mlx_lm.tuner.utils import linear_to_lora_layers

base, name, folder, text = sys.argv[1:]
model, tokenizer = mlx_lm.load(base)
model.set_dtype(mx.float32)
model.freeze()
parameters = {"rank": 8, "scale": 20.0, "dropout": 0.0}
linear_to_lora_layers(model, 16, parameters)
mx.random.seed(1)
model.update(tree_map(lambda w: 0.03 * mx.random.normal(w.shape), model.trainable_parameters()))

Path(folder).mkdir()
weights = dict(tree_flatten(model.trainable_parameters()))
mx.save_safetensors(f"{folder}/adapters.safetensors", weights)
config = {"model": name, "fine_tune_type": "lora", "num_layers": 16, "lora_parameters": parameters}
Path(folder, "adapter_config.json").write_text(json.dumps(config))

tokens = mx.array(tokenizer.encode(text))
logits = model(tokens[None, :-1])[0]
chosen = mx.take_along_axis(logits, tokens[1:, None], axis=1)[:, 0]
print([0, *(chosen - mx.logsumexp(logits, axis=1)).tolist()])
