"""Copies a quantized model with a larger vocabulary: widen.py MODEL_DIR NEW_DIR SIZE.

Each new token is a slightly changed copy of an ordinary one. So the model still writes prose, and
new tokens are drawn as often as old ones. Rows of zeros never are, which flatters a sampler.
"""

import json
import shutil
import sys
from pathlib import Path

import mlx.core as mx

WEIGHTS = "model.safetensors"
TABLE = "model.embed_tokens."
SPREAD = 0.02


def widen_tokenizer(path: Path, size: int) -> list[int]:
    """Returns the token that each new one copies. No merge makes them, so prompts stay the same."""
    tokenizer = json.loads(path.read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    ordinary = [(text, token) for text, token in vocabulary.items() if token not in special]
    originals = []
    for count, token in enumerate(range(len(vocabulary), size)):
        text, original = ordinary[count % len(ordinary)]
        vocabulary[f"{text}~{token}"] = token
        originals.append(original)
    path.write_text(json.dumps(tokenizer))
    return originals


def main(source: str, target: str, size: str) -> None:
    mx.set_default_device(mx.cpu)
    mx.random.seed(0)
    folder = Path(target)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns(".*", f"{WEIGHTS}*"))
    config = json.loads((folder / "config.json").read_text())
    if not config["tie_word_embeddings"]:
        sys.exit("the model's head is not its embedding")
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": int(size)}))

    originals = mx.array(widen_tokenizer(folder / "tokenizer.json", int(size)))
    weights = mx.load(str(Path(source) / WEIGHTS))
    assert isinstance(weights, dict)
    factors = 1 + SPREAD * mx.random.normal(weights[TABLE + "scales"][originals].shape)
    for part in ("weight", "scales", "biases"):
        old = weights[TABLE + part]
        new = old[originals] if part == "weight" else (old[originals] * factors).astype(old.dtype)
        weights[TABLE + part] = mx.concatenate([old, new])
    mx.save_safetensors(str(folder / WEIGHTS), weights, {"format": "mlx"})


if __name__ == "__main__":
    main(*sys.argv[1:])
