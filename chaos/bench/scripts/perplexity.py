"""Prints perplexity on the kernels: perplexity.py MODEL_DIR KERNEL_CACHE KV_BITS < TEXT."""

import math
import sys
from itertools import pairwise
from pathlib import Path

import mlx.core as mx
import mlx_lm
from mlx_lm.models.cache import make_prompt_cache

import exo_kernels
from exo_runner.engines.mlx.kv_quantization import quantized

CHUNK = 64


def main(folder: str, kernel_cache: str, kv_bits: str) -> None:
    mx.set_default_device(mx.cpu)
    exo_kernels.install(Path(kernel_cache), threads=0)
    model, tokenizer, *_ = mlx_lm.load(folder)
    exo_kernels.adapt(model)

    tokens = mx.array(tokenizer.encode(sys.stdin.read()))
    predicted = tokens.size - 1
    # Half goes in as a prompt does, and half as an answer does, since their kernels differ.
    half = predicted // 2
    cuts = [*range(0, half, CHUNK), *range(half, predicted + 1)]
    cache = [quantized(layer, int(kv_bits)) for layer in make_prompt_cache(model)]
    surprise = 0.0
    for start, end in pairwise(cuts):
        logits = model(tokens[None, start:end], cache=cache)[0].astype(mx.float32)
        actual = mx.take_along_axis(logits, tokens[start + 1 : end + 1, None], axis=-1)
        surprise += float(mx.sum(mx.logsumexp(logits, axis=-1, keepdims=True) - actual))

    if cache[0].keys.dtype != (mx.float16 if kv_bits == "16" else mx.uint32):
        sys.exit(f"the KV cache is {cache[0].keys.dtype}, so its rounding was not measured")
    print(math.exp(surprise / predicted))


if __name__ == "__main__":
    main(*sys.argv[1:])
