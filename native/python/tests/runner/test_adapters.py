"""A request with an adapter gets mlx-lm's result, whatever runs beside it."""

import hashlib
import json

import mlx.core as mx
import numpy as np
import pytest
import tiny
from lora import RANK, SCALE, adapted, as_peft, write_adapter
from rig import OneRank, overlapping, tokens_of

from exo_runner.engines.mlx.adapters import scales
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import AdapterName, Budget, Job, Prompt, Sampling

TOKENS = np.random.default_rng(2).integers(0, 256, 70).tolist()


def asking(adapter, request="r", **prompt):
    name = AdapterName("some/adapter") if adapter else None
    settings = {"max_tokens": 6, "sampling": Sampling(temperature=0), "logprobs": True} | prompt
    asked = Prompt(task="complete", tokens=TOKENS, adapter=name, **settings)
    return Job(request, 1, asked, adapter_dir=str(adapter or ""))


def assert_as_mlx_lm(outputs, base, adapter):
    answer = tokens_of(outputs)
    logits = adapted(base, adapter)(mx.array([TOKENS + answer]))[0, len(TOKENS) - 1 : -1]
    expected = (logits.max(axis=1) - mx.logsumexp(logits, axis=1)).tolist()
    actual = [each.logprob for output in outputs for each in output.logprobs or []]
    assert actual == pytest.approx(expected, abs=2e-3)
    assert len(actual) == 6


@pytest.fixture(scope="module")
def adapters(random_model, tmp_path_factory):
    root = tmp_path_factory.mktemp("adapters")
    return [write_adapter(random_model, root / str(seed), seed) for seed in range(6)]


@pytest.mark.parametrize("cuts", [(), (1, 3)], ids=["whole", "split"])
def test_adapters_and_the_base_run_together_and_share_no_cache(random_model, adapters, cuts):
    chosen = {"a": adapters[0], "plain": None, "b": adapters[1], "a again": adapters[0]}
    with overlapping(random_model, cuts, prefix_cache=True) as rank:
        rank.run(*(asking(adapter, name) for name, adapter in chosen.items()))
    for name, adapter in chosen.items():
        assert_as_mlx_lm(rank.outputs(name), random_model, adapter)
        assert bool(rank.outputs(name)[-1].finish.cached_tokens) == (name == "a again")


@pytest.mark.parametrize(
    ("family", "quantization"),
    [("qwen3_moe", None), ("qwen3_5", None), ("llama", {"group_size": tiny.GROUP, "bits": 4})],
)
def test_experts_recurrences_and_quantized_weights_are_adapted(family, quantization, tmp_path):
    base = tiny.write_model(tmp_path / "base", family, quantization=quantization)
    adapter = write_adapter(base, tmp_path / "adapter")
    assert_as_mlx_lm(OneRank(base).answer(asking(adapter)), base, adapter)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"use_rslora": True, "lora_alpha": SCALE * RANK**0.5},
        {"lora_alpha": 1, "alpha_pattern": {f"{n}_proj": RANK * SCALE for n in "qkvo"}},
    ],
    ids=["plain", "rsLoRA", "alpha_pattern"],
)
def test_pefts_format_means_the_same(random_model, adapters, tmp_path, config):
    if "alpha_pattern" in config:
        config["alpha_pattern"] |= {f"mlp.{n}_proj": RANK * SCALE for n in ("gate", "up", "down")}
    peft = as_peft(adapters[0], tmp_path / "peft", **config)
    assert_as_mlx_lm(OneRank(random_model).answer(asking(peft)), random_model, adapters[0])


def scales_of(model, adapter):
    parts = OneRank(model).engine.read_adapter(str(adapter)).projections
    return {(part.layer, part.path): part.scale for part in parts}


def test_the_keys_of_alpha_pattern_are_regular_expressions(random_model, adapters, tmp_path):
    patterns = {
        r"^model\.layers\.0\.mlp\.up_proj": 4,
        r"layers\.[01]\..*(up|v)_proj": 12,
        "proj": 1,
    }
    found = scales_of(random_model, as_peft(adapters[0], tmp_path / "a", alpha_pattern=patterns))
    assert {place: scale for place, scale in found.items() if scale != SCALE} == {
        (0, "mlp.up_proj"): 1,
        (1, "mlp.up_proj"): 3,
        (0, "self_attn.v_proj"): 3,
        (1, "self_attn.v_proj"): 3,
    }


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"lora_alpha": float("nan")}, "alpha must be a number"),
        ({"lora_parameters": {"rank": RANK}}, "scale must be a number"),
        ({"alpha_pattern": ["q_proj"]}, "no JSON object"),
        ({"alpha_pattern": {"q_proj[": 1}}, "no regular expression"),
        ({"alpha_pattern": {r"(.|.|..)*(.)\4{9}": 1}}, "too long"),
    ],
    ids=range(5),
)
def test_a_bad_scale_is_named(random_model, adapters, tmp_path, monkeypatch, config, complaint):
    monkeypatch.setattr(scales, "_MATCH_SECONDS", 0.2)
    with pytest.raises(RejectedError, match=complaint):
        scales_of(random_model, as_peft(adapters[0], tmp_path / "bad", **config))


def test_idle_adapters_are_few_and_give_way_when_memory_is_short(random_model, adapters):
    rank = OneRank(random_model)
    for adapter in [*adapters, None]:
        rank.answer(asking(adapter))
    assert len(rank.engine._adapters._held) == 4

    budget = rank.capabilities.footprint.sequence(len(TOKENS) + 6) + 100
    rank.run(Budget([budget]))
    assert_as_mlx_lm(rank.answer(asking(None)), random_model, None)
    assert not rank.engine._adapters._held


def _spoil(folder, change):
    weights = mx.load(str(folder / "adapter_model.safetensors"))
    mx.eval(weights)
    change(weights, next(name for name in sorted(weights) if "lora_A" in name))
    mx.save_safetensors(str(folder / "adapter_model.safetensors"), weights)


def _damage(folder):
    other = {"path": "adapter_model.safetensors", "hash": hashlib.sha256(b"").hexdigest()}
    (folder / ".exo-manifest.json").write_text(json.dumps({"files": [other]}))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda f: _spoil(f, lambda w, a: w.pop(a)), "lacks one of its two"),
        (lambda f: _spoil(f, lambda w, a: w.update({a: w[a][:, 1:]})), "another model"),
        (lambda f: _spoil(f, lambda w, a: w.update({"lm_head.weight": w[a]})), "lm_head.weight"),
        (lambda f: _spoil(f, lambda w, _: w.clear()), "no matrices"),
        (lambda f: (f / "adapter_model.safetensors").write_bytes(b"half"), "cannot be used"),
        (lambda f: (f / "adapter_config.json").write_text("[]"), "cannot be used"),
        (lambda f: (f / "adapter_config.json").unlink(), "adapter_config.json"),
        (_damage, "damaged"),
    ],
    ids=range(8),
)
def test_a_bad_adapter_is_rejected_and_harms_no_other_request(
    random_model, adapters, tmp_path, spoil, complaint
):
    spoil(bad := as_peft(adapters[0], tmp_path / "bad"))
    rank = OneRank(random_model)
    rank.run(asking(adapters[0], "good"), asking(bad))
    finish = rank.outputs()[-1].finish
    assert (finish.reason, finish.field) == ("rejected", "model")
    assert complaint in finish.error
    assert_as_mlx_lm(rank.outputs("good"), random_model, adapters[0])
