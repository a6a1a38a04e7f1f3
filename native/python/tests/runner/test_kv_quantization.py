"""A cache of 8 or 4 bits has the documented rows, and serves wherever one of 16 does."""

import mlx.core as mx
import numpy as np
import pytest
import tiny
from mlx_lm.models.cache import KVCache
from rig import OneRank, job, overlapping, start_command, tokens_of

from exo_runner.engines.mlx import loading, parts
from exo_runner.engines.mlx.kv_quantization import EncodedKVCache, decode, encode
from exo_runner.protocol.heartbeat import Progress

BITS = [8, 4]
DOCUMENT = "".join(chr(97 + n * n % 26) for n in range(300))
# Plain attention, windows, a recurrence, and padded batches with one and two caches a layer.
KINDS = ["llama", "mistral", "qwen3_5", "deepseek_v3", "deepseek_v32"]


def normal(*shape, seed=0):
    return mx.random.normal(shape, key=mx.random.key(seed))


def answers(rank, jobs):
    rank.steps.clear()
    rank.run(*jobs)
    return [tokens_of(rank.outputs(each.request)) for each in jobs]


@pytest.mark.parametrize("bits", BITS)
def test_a_row_has_its_codes_and_then_a_scale_and_a_bias_for_each_group(bits):
    x = normal(2, 3, 5, 96)
    rows = np.array(encode(x, bits))
    assert (rows.dtype, rows.shape) == (np.uint32, (2, 3, 5, 3 * bits + 3))

    words, groups = rows[..., : 3 * bits], rows[..., 3 * bits :]
    codes = (words[..., None] >> np.arange(0, 32, bits, np.uint32)) % (1 << bits)
    scales, biases = (
        half.astype(np.uint16).view(np.float16).astype(np.float32).repeat(32, -1)
        for half in (groups & 0xFFFF, groups >> 16)
    )
    elements = scales * codes.reshape(x.shape) + biases
    assert np.allclose(decode(mx.array(rows), bits, mx.float32), elements, atol=1e-5)
    assert (np.abs(elements - np.array(x)) <= 1.2 * np.abs(scales)).all()


@pytest.mark.parametrize("value", [0.0, 1e-9, -3.0, 1e30])
def test_extreme_groups_stay_finite(value):
    x = mx.concatenate([mx.full((1, 32), value), value * normal(1, 32)]).astype(mx.bfloat16)
    for bits in BITS:
        decoded = decode(encode(x, bits), bits, x.dtype)
        assert decoded.dtype == x.dtype
        assert mx.isfinite(decoded).all()
        assert decoded[0].tolist() == pytest.approx([min(value, 65504)] * 32, rel=0.01, abs=1e-6)


@pytest.mark.parametrize("width", [0, 8, 48])
def test_values_that_are_not_whole_groups_stay_as_they_are_even_in_a_padded_batch(width):
    caches = [EncodedKVCache(4) for _ in range(3)]
    for cache, tokens in zip(caches, [5, 2], strict=False):
        cache.update_and_fetch(normal(1, 2, tokens, 32), normal(1, 2, tokens, width))
    batch = EncodedKVCache.merge(caches)
    batch.update_and_fetch(normal(3, 2, 1, 32), normal(3, 2, 1, width))

    second = batch.extract(1)
    assert [batch.extract(row).offset for row in range(3)] == [6, 3, 1]
    assert mx.array_equal(second.keys[:, :, :2], encode(normal(1, 2, 2, 32), 4))
    assert mx.array_equal(second.values[:, :, :2], normal(1, 2, 2, width))


@pytest.mark.parametrize("bits", BITS)
def test_a_token_takes_what_placement_counts(bits, tmp_path):
    """Placement counts a bit more than `bits` for an element. These models cache float32."""

    def footprint(family, kv_bits):
        folder = tiny.write_model(tmp_path / family, family, tiny.WHOLE_GROUPS)
        return OneRank(folder, kv_bits=kv_bits).capabilities.footprint

    layer = 2 * 2 * tiny.GROUP
    assert footprint("llama", bits).per_token == tiny.LAYERS * layer * (bits + 1) // 8
    windowed, plain = footprint("mistral", bits), footprint("mistral", 16)
    assert windowed.per_token == tiny.LAYERS // 2 * layer * (bits + 1) // 8
    assert windowed.per_window_token == plain.per_window_token > 0
    latent, rope = tiny.GROUP * (bits + 1) // 8, 8 * 4
    assert footprint("deepseek_v3", bits).per_token == tiny.LAYERS * (latent + rope)


def test_sixteen_bits_leave_a_model_its_own_caches(random_model):
    model, _ = loading.load(start_command(random_model), Progress())
    assert {type(part) for part in parts.growing(model.new_cache())} == {KVCache}


@pytest.mark.parametrize("family", KINDS)
def test_hits_answer_as_cold_prompts_do(family, tmp_path, steady_chunks):
    folder = tiny.write_model(tmp_path, family, tiny.WHOLE_GROUPS)
    cold, warm = OneRank(folder, kv_bits=4), OneRank(folder, kv_bits=4, prefix_cache=True)
    for ending in "AB":
        warm.answer(job(DOCUMENT + ending * 40, max_tokens=1))
    each = job(DOCUMENT + "C" * 40, max_tokens=6)
    outputs = warm.answer(each)
    assert outputs[-1].finish.cached_tokens >= len(DOCUMENT)
    assert tokens_of(outputs) == tokens_of(cold.answer(each))


@pytest.mark.parametrize("family", KINDS)
def test_batches_in_a_pipeline_answer_as_each_job_does_alone(family, tmp_path, steady_chunks):
    folder = tiny.write_model(tmp_path, family, tiny.WHOLE_GROUPS)
    jobs = [job("x" * 9 * n, request=f"r{n}", seed=n, max_tokens=6 + n) for n in range(4)]
    whole = OneRank(folder, kv_bits=8)
    with overlapping(folder, [2], kv_bits=8) as rank:
        assert answers(rank, jobs) == [tokens_of(whole.answer(each)) for each in jobs]


@pytest.mark.parametrize("family", KINDS[:3])
def test_wrong_drafts_are_rolled_back(family, tmp_path):
    folder, each = tiny.write_model(tmp_path, family, tiny.WHOLE_GROUPS), job(max_tokens=20)
    expected = tokens_of(OneRank(folder, kv_bits=4).answer(each))

    def one_right_and_one_wrong(sequence):
        ahead = expected[-sequence.request.tokens_left : -1][:2]
        return [(token + place) % 256 for place, token in enumerate(ahead)]

    rank = OneRank(folder, kv_bits=4, speculation=True)
    rank.speculation.propose = lambda sequences: list(map(one_right_and_one_wrong, sequences))
    outputs = rank.answer(each)
    assert tokens_of(outputs) == expected
    assert 0 < outputs[-1].finish.accepted_tokens < outputs[-1].finish.drafted_tokens


def test_a_model_with_a_cache_of_its_own_kind_serves_too(tmp_path):
    wide = tiny.FAMILIES["llama4"]["text_config"] | {"head_dim": tiny.GROUP}
    rank = OneRank(tiny.write_model(tmp_path, "llama4", {"text_config": wide}), kv_bits=8)
    assert rank.capabilities.footprint.per_token == 2 * 2 * 9 * 4
    assert len(tokens_of(rank.answer(job(max_tokens=5)))) == 5
