"""What the tests of splits share: the families, the steps, the right answer and ports."""

from pathlib import Path

import mlx.core as mx
import tiny
from lora import adapted
from mlx_lm.models.cache import CacheList, KVCache, make_prompt_cache

from exo_runner.engines.mlx.loading import FROM_MLX_VLM

# Sequences and tokens a row. Sequence 0 outgrows the window in prefill, and 1 while decoding in a
# batch. Sequence 2 joins with an empty cache, and then they leave one by one.
STEPS = [
    ([0], tiny.WINDOW + 3),
    ([0], 5),
    ([0], 1),
    ([1], tiny.WINDOW - 2),
    *[([0, 1], 1)] * 4,
    ([0, 1, 2], 1),
    ([1, 2], 1),
    *[([1], 1)] * 2,
]


def tokens_at(step):
    sequences, length = STEPS[step]
    return mx.random.randint(0, 256, (len(sequences), length), key=mx.random.key(step))


class _Rounding(KVCache):
    """Stores floats, with the values that a quantized cache would give back."""

    def __init__(self, kv_bits):
        super().__init__()
        self.kv_bits = kv_bits

    def update_and_fetch(self, keys, values):
        return super().update_and_fetch(self._rounded(keys), self._rounded(values))

    def _rounded(self, x):
        if x.shape[-1] % tiny.GROUP:
            return x
        codes, *groups = mx.quantize(x, tiny.GROUP, self.kv_bits)
        scales, biases = (each.astype(mx.float16).astype(x.dtype) for each in groups)
        return mx.dequantize(codes, scales, biases, tiny.GROUP, self.kv_bits)


def _rounding(cache, kv_bits):
    if type(cache) is CacheList:
        return CacheList(*(_rounding(part, kv_bits) for part in cache.caches))
    return _Rounding(kv_bits) if type(cache) is KVCache and kv_bits < 16 else cache


def assert_quantized_alike(actual, folder, kv_bits, first_step=0):
    """A last-bit difference can flip a code, so the measure is what quantizing itself changes."""
    expected, plain = (
        mx.concatenate(list(stock_logits(folder, bits))[first_step:]) for bits in (kv_bits, 16)
    )
    assert mx.abs(actual - expected).mean().item() < mx.abs(plain - expected).mean().item() / 4


def stock_logits(folder, kv_bits=16):
    """Each sequence by itself, on mlx-lm alone, with the folder's adapter if it has one."""
    model = adapted(folder, next(folder.glob("adapter"), None))
    caches = [[_rounding(each, kv_bits) for each in make_prompt_cache(model)] for _ in range(3)]
    for step, (sequences, _) in enumerate(STEPS):
        rows = zip(sequences, tokens_at(step), strict=True)
        yield mx.concatenate([model(row[None], cache=caches[s])[:, -1] for s, row in rows])


def families(split):
    """Those that need mlx-vlm are tested with the vision suite."""
    lines = (Path(__file__).parents[2] / "families.txt").read_text().splitlines()
    return [
        family
        for family, *splits in map(str.split, lines)
        if split in splits and family not in FROM_MLX_VLM
    ]
