"""Split equals whole, for every family that exo will split. Others add the real channel."""

import itertools

import mlx.core as mx
import pytest
import tiny
from rig import start_command
from splits import STEPS, assert_quantized_alike, families, stock_logits, tokens_at

from exo_runner.engines.mlx import loading
from exo_runner.engines.mlx.caches import Caches
from exo_runner.engines.mlx.warmup import warm_up
from exo_runner.protocol.heartbeat import Progress

EVERY_CUT = [cuts for n in (0, 1, 2) for cuts in itertools.combinations(range(1, tiny.LAYERS), n)]
# Its last layer uses the keys and values of the one before.
ILLEGAL_CUT = {"gemma4": tiny.LAYERS - 1}


def split_logits(folder, cuts, **options):
    ranks = []
    for rank in range(len(cuts) + 1):
        model, _ = loading.load(start_command(folder, cuts, rank, **options), Progress())
        capabilities, _ = warm_up(model, Progress(), has_head=rank == 0)
        assert capabilities.can_batch
        ranks.append((model, Caches(model.new_cache, padded=capabilities.padded)))

    for step, (sequences, _) in enumerate(STEPS):
        result = None
        for model, caches in ranks:
            inlet = None if result is None else lambda _, handed=result: handed
            result = model.forward(tokens_at(step), caches.select(sequences), inlet)
        yield ranks[0][0].head(result[:, -1:], 1)[:, 0]


@pytest.mark.parametrize("family", families("pipeline"))
def test_split_equals_whole_at_every_cut_on_up_to_three_ranks(family, tmp_path):
    folder = tiny.write_model(tmp_path, family)
    expected = mx.concatenate(list(stock_logits(folder)))
    for cuts in EVERY_CUT:
        if ILLEGAL_CUT.get(family) in cuts:
            continue
        actual = mx.concatenate(list(split_logits(folder, cuts)))
        assert mx.abs(actual - expected).max().item() < 1e-3, f"cut at {cuts}"


@pytest.mark.parametrize("family", ["gemma4", "gpt_oss", "qwen3_5_moe"])
def test_a_quantized_split_equals_whole(family, tmp_path):
    folder = tiny.write_model(tmp_path, family, quantization={"group_size": tiny.GROUP, "bits": 4})
    expected = mx.concatenate(list(stock_logits(folder)))
    assert mx.abs(mx.concatenate(list(split_logits(folder, [1, 2]))) - expected).max().item() < 1e-3


@pytest.mark.parametrize("family", families("pipeline"))
def test_split_equals_whole_with_a_quantized_cache(family, tmp_path):
    folder = tiny.write_model(tmp_path, family, tiny.WHOLE_GROUPS)
    for kv_bits, cuts in [(8, []), (4, [1, 2])]:
        actual = mx.concatenate(list(split_logits(folder, cuts, kv_bits=kv_bits)))
        assert_quantized_alike(actual, folder, kv_bits)


def test_a_later_rank_holds_only_its_own_layers(tmp_path):
    random_model = tiny.write_model(tmp_path, "mistral")

    def bytes_held(cuts, rank):
        before, progress = mx.get_active_memory(), Progress()
        model, _ = loading.load(start_command(random_model, cuts, rank), progress)
        warm_up(model, progress, has_head=rank == 0)
        mx.synchronize()
        assert progress.layers_loaded == len(model.layers)
        return mx.get_active_memory() - before

    assert 0 < bytes_held([3], rank=1) < bytes_held([], rank=0) / tiny.LAYERS
