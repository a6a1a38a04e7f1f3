"""Split equals whole, for every family that exo will split. The Go tests add the real ring."""

import itertools
from pathlib import Path

import mlx.core as mx
import pytest
import tiny
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import load_model
from rig import Counters, start_order

from exo_runner import loading
from exo_runner.caches import Caches
from exo_runner.warmup import warm_up

FAMILIES = (Path(__file__).parents[2] / "pipeline_families.txt").read_text().split()
EVERY_CUT = [cuts for n in (0, 1, 2) for cuts in itertools.combinations(range(1, tiny.LAYERS), n)]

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


def stock_logits(folder):
    """Each sequence by itself, on mlx-lm alone."""
    model, _ = load_model(folder)
    caches = [make_prompt_cache(model) for _ in range(3)]
    for step, (sequences, _) in enumerate(STEPS):
        rows = zip(sequences, tokens_at(step), strict=True)
        yield mx.concatenate([model(row[None], cache=caches[s])[:, -1] for s, row in rows])


def split_logits(folder, cuts):
    ranks = []
    for rank in range(len(cuts) + 1):
        model, _ = loading.load(start_order(folder, cuts, rank), Counters(), tuned=False)
        abilities = warm_up(model, rank, Counters())
        assert abilities.can_batch
        ranks.append((model, Caches(model.new_cache, padded=abilities.padded)))

    for step, (sequences, _) in enumerate(STEPS):
        result = None
        for model, caches in ranks:
            inlet = None if result is None else lambda _, handed=result: handed
            result = model.forward(tokens_at(step), caches.select(sequences), inlet)
        yield ranks[0][0].head(result[:, -1:], 1)[:, 0]


@pytest.mark.parametrize("family", FAMILIES)
def test_split_equals_whole_at_every_cut_on_up_to_three_ranks(family, tmp_path):
    folder = tiny.write_model(tmp_path, family)
    expected = mx.concatenate(list(stock_logits(folder)))
    for cuts in EVERY_CUT:
        actual = mx.concatenate(list(split_logits(folder, cuts)))
        assert mx.abs(actual - expected).max().item() < 1e-3, f"cut at {cuts}"


def test_a_later_rank_holds_only_its_own_layers(random_model):
    def bytes_held(cuts, rank):
        before, counters = mx.get_active_memory(), Counters()
        model, _ = loading.load(start_order(random_model, cuts, rank), counters, tuned=False)
        warm_up(model, rank, counters)
        mx.synchronize()
        assert counters.layers_loaded == len(model.layers)
        return mx.get_active_memory() - before

    assert 0 < bytes_held([3], rank=1) < bytes_held([], rank=0) / tiny.LAYERS
