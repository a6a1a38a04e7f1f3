"""Prints lm-eval's results as JSON: score.py MODEL_DIR [MODEL_ID URL].

With a URL it uses `local-completions`, and otherwise mlx-lm's own class for lm-eval, in float32.
"""

import json
import sys

import lm_eval
from lm_eval.tasks import TaskManager


def in_process(folder):
    import mlx.core as mx
    from mlx_lm.evaluate import MLXLM

    model = MLXLM(folder, use_chat_template=False)
    model._model.set_dtype(mx.float32)
    return {"model": model}


def served(folder, model, url):
    arguments = {"model": model, "base_url": f"{url}/v1/completions", "tokenizer": folder}
    return {"model": "local-completions", "model_args": arguments, "batch_size": 4}


backend = served(*sys.argv[1:]) if sys.argv[2:] else in_process(sys.argv[1])
tasks = TaskManager(include_path="evaluation", include_defaults=False)
results = lm_eval.simple_evaluate(tasks=["questions"], task_manager=tasks, **backend)
samples = sorted(results["samples"]["questions"], key=lambda sample: sample["doc_id"])
scores = [score for sample in samples for score, _ in sample["filtered_resps"]]
print(json.dumps({"accuracy": results["results"]["questions"]["acc,none"], "scores": scores}))
