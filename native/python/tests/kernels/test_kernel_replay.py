"""A replayed step equals the plain path, in every family."""

import mlx.core as mx
import pytest
import tiny
from kernel_checks import assert_close, assert_identical, using
from mlx_lm.models import llama
from msgspec.structs import replace
from rig import start_command
from splits import STEPS, tokens_at

import exo_kernels
from exo_runner.engines.mlx import loading
from exo_runner.engines.mlx.engine import Engine
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.kv import Rollback, SaveSnapshot
from exo_runner.protocol.ranks import Step
from exo_runner.protocol.sampling import SamplingParams

QUANTIZED = {"group_size": tiny.GROUP, "bits": 4}
# Its cache moves its own start, in Python.
NOT_REPLAYED = {"llama4"}


@pytest.fixture(autouse=True)
def _with_kernels(best_kernels):
    mx.disable_compile()  # The plain path would run the C++ compiler.
    with using(best_kernels):
        yield
    mx.enable_compile()


def engine_for(folder, *, replay=True, cuts=(), rank=0, **options):
    start, progress = replace(start_command(folder, cuts, rank), **options), Progress()
    engine = Engine(start, *loading.load(start, progress), progress)
    engine.replayer.enabled &= replay
    engine.capabilities = engine.warm_up()
    return engine


def logits_of(engine, sequences, tokens):
    engine.forward(Step(sequences=sequences, tokens=tokens, samples=1))
    return engine._logits


def run_steps(engine):
    """Prefill in chunks, decode past a window, and batches that sequences join and leave."""
    logits = []
    for step, (sequences, _) in enumerate(STEPS):
        tokens = tokens_at(step).tolist()
        if step == 0:
            engine.forward(Step(sequences=sequences, tokens=tokens, samples=0))
        elif engine.capabilities.can_batch:
            logits.append(logits_of(engine, sequences, tokens))
        else:
            logits += [
                logits_of(engine, [s], [row]) for s, row in zip(sequences, tokens, strict=True)
            ]
    return mx.concatenate(logits)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_replay_equals_the_plain_path(family, tmp_path):
    folder = tiny.write_model(tmp_path, family)
    engine = engine_for(folder)
    got = run_steps(engine)
    assert engine.replayer.enabled == (family not in NOT_REPLAYED)
    assert ("replay" in exo_kernels.fallbacks()) == (family in NOT_REPLAYED)
    # Last bits can tip the rounding of a key to float16.
    assert_close(got, run_steps(engine_for(folder, replay=False)), 2e-3)


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3"])
@pytest.mark.parametrize("kv_bits", [16, 8, 4])
def test_where_both_use_the_same_kernels_they_give_the_same_bits(family, kv_bits, tmp_path):
    folder = tiny.write_model(tmp_path, family, {"head_dim": 32}, QUANTIZED)
    got, want = (run_steps(engine_for(folder, replay=r, kv_bits=kv_bits)) for r in (True, False))
    assert_identical(got, want)


@pytest.mark.parametrize("family", ["llama", "granitemoe", "qwen3_moe", "gemma3_text", "gpt_oss"])
def test_a_decode_step_is_captured_once_and_needs_nothing_of_mlx(family, tmp_path):
    engine = engine_for(tiny.write_model(tmp_path, family, quantization=QUANTIZED))
    for token in range(2 * tiny.WINDOW):
        logits_of(engine, [0], [[token]])
    (program,) = engine.replayer.programs.values()
    assert program.left_to_mlx == set()
    assert engine.kernel_seconds > 0


def test_a_layer_is_ten_stages(tmp_path):
    """Four products and attention, and before each the small operations, fused."""
    engine = engine_for(tiny.write_model(tmp_path, "llama", quantization=QUANTIZED))
    logits_of(engine, [0, 1], [[1], [2]])
    (program,) = engine.replayer.programs.values()
    assert program.stages <= 10 * tiny.LAYERS + 7


@pytest.mark.parametrize("family", ["llama", "granitemoe", "gemma3_text"])
def test_logits_depend_on_neither_threads_nor_chunks_nor_batch(family, tmp_path, best_kernels):
    """The prompt is longer than one padded length, and than one chunk of attention."""
    changes = {"sliding_window": tiny.CONTEXT}
    engine = engine_for(tiny.write_model(tmp_path, family, changes, QUANTIZED))
    prompt = mx.random.randint(0, 256, (300,)).tolist()
    best_kernels.set_threads(1)
    want = logits_of(engine, [0], [prompt])
    best_kernels.set_threads(3)
    logits_of(engine, [1], [prompt[:250]])
    for token in prompt[250:]:
        got = logits_of(engine, [2, 1], [[7], [token]])
    assert_identical(got[1:], want)


@pytest.mark.parametrize("family", ["llama", "gpt_oss", "qwen3_5_moe", "deepseek_v3", "gemma4"])
def test_a_replayed_pipeline_equals_the_whole(family, tmp_path):
    folder = tiny.write_model(tmp_path, family, quantization=QUANTIZED)
    whole, stages = engine_for(folder), [engine_for(folder, cuts=[1], rank=n) for n in (0, 1)]
    for index, (sequences, _) in enumerate(STEPS):
        step = Step(sequences=sequences, tokens=tokens_at(index).tolist(), samples=1)
        want = logits_of(whole, sequences, step.tokens).argmax(-1).tolist()
        for stage in stages:
            step = replace(step, hidden=stage.forward(step))
        assert stages[0].sample([SamplingParams()] * len(sequences), step)().tokens == want
    assert all(stage.replayer.enabled for stage in stages)


def test_a_replay_does_not_write_into_a_snapshot(tmp_path):
    engine = engine_for(tiny.write_model(tmp_path, "mistral"))
    for token in range(tiny.WINDOW + 2):
        logits_of(engine, [0], [[token]])
    engine.apply([SaveSnapshot(1, 0)])
    (window, _) = engine.caches._snapshots[1]
    before = window.keys.tolist()
    logits_of(engine, [0], [[99]])
    assert window.keys.tolist() == before


def test_rejected_drafts_leave_no_trace(tmp_path):
    engine = engine_for(tiny.write_model(tmp_path, "llama"))
    want = logits_of(engine, [0], [[1, 2, 3, 4]])
    logits_of(engine, [1], [[1, 2, 3, 8, 9]])
    engine.apply([Rollback(1, 2)])
    assert_identical(logits_of(engine, [1], [[4]]), want)


def test_a_cache_that_a_gpu_filled_is_converted(tmp_path):
    engine = engine_for(tiny.write_model(tmp_path, "llama"))
    want = logits_of(engine, [0], [[1, 2, 3, 4]])
    logits_of(engine, [1], [[1, 2, 3]])
    for part in engine.caches.select([1]):
        part.keys, part.values = part.keys.astype(mx.bfloat16), part.values.astype(mx.bfloat16)
    assert_close(logits_of(engine, [1], [[4]]), want, 0.05)


def test_latent_attention_stays_guarded_and_survives_the_loss_of_replay(tmp_path):
    folder = tiny.write_model(tmp_path, "deepseek_v3")
    engine, plain = engine_for(folder), engine_for(folder, replay=False)
    assert engine.capabilities.padded
    for each in (engine, plain):
        logits_of(each, [0], [[1, 2, 3]])
        logits_of(each, [0, 1], [[4], [5]])
    engine.replayer.disable("a capture failed")
    assert_close(*(logits_of(each, [0, 1], [[6], [7]]) for each in (engine, plain)), 2e-3)


@pytest.mark.parametrize("cuts", [[], [3]])
@pytest.mark.parametrize(("sequences", "length"), [(16, 1), (1, 16)])
def test_the_arena_holds_few_recurrent_states_at_a_time(tmp_path, cuts, sequences, length):
    sizes = {"linear_key_head_dim": 256, "linear_value_head_dim": 256, "num_hidden_layers": 16}
    engine = engine_for(tiny.write_model(tmp_path, "qwen3_5", sizes), cuts=cuts)
    for _ in range(2):
        engine.forward(
            Step(sequences=list(range(sequences)), tokens=[[1] * length] * sequences, samples=1)
        )
    state = sequences * 2 * 256 * 256 * 4
    assert list(engine.replayer.programs.values())[-1].bytes < 7 * state + (6 << 20)
    engine.release_memory()
    assert sum(each.bytes for each in engine.replayer.programs.values()) <= 4 << 20


def with_extra_logits(monkeypatch, extra):
    stock = llama.Model.__call__
    monkeypatch.setattr(
        llama.Model, "__call__", lambda self, x, cache: stock(self, x, cache) + extra(x, cache)
    )


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (lambda tokens, _: tokens.sum().item(), "reads a value"),
        (lambda _, cache: 1e3 * (type(cache[0]).__name__ == "KVCache"), "another result"),
    ],
    ids=["reads its tokens", "tells caches apart"],
)
def test_a_model_that_cannot_be_captured_takes_the_plain_path(
    extra, reason, tmp_path, monkeypatch, capsys
):
    with_extra_logits(monkeypatch, extra)
    folder = tiny.write_model(tmp_path)
    got = run_steps(engine_for(folder))
    assert reason in capsys.readouterr().err
    assert_identical(got, run_steps(engine_for(folder, replay=False)))


def test_only_latent_attention_is_trusted_with_padded_keys(tmp_path, monkeypatch, capsys):
    stock = llama.scaled_dot_product_attention
    monkeypatch.setattr(
        llama, "scaled_dot_product_attention", lambda q, k, v, **rest: stock(q, k * 1, v, **rest)
    )
    engine = engine_for(tiny.write_model(tmp_path))
    assert not engine.replayer.enabled
    assert "looks inside its KV cache" in capsys.readouterr().err
