"""Both implementations of the engine's sampler, against NumPy in float64."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest

from exo_kernels import build, cpu, native
from exo_runner.engines.mlx.sampler import sample
from exo_runner.protocol.sampling import NO_TOKEN, SamplingParams

ALMOST_ONE = float(np.nextafter(1, 0))
ROUNDING = 1e-5


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return Path(os.environ.get("EXO_KERNEL_CACHE") or tmp_path_factory.mktemp("kernels"))


@pytest.fixture(autouse=True, params=["mlx", "kernel"])
def _implementation(request, monkeypatch, kernel_cache):
    kernels = None
    if request.param == "kernel":
        if sys.platform != "linux":
            pytest.skip("the CPU kernels need Linux")
        kernels = build.load(build.ensure(kernel_cache, cpu.best_target()))
        kernels.set_threads(2)
    monkeypatch.setattr(native, "kernels", kernels)


def reference_scores(logits, params):
    scores = logits.copy()
    for token, bias in params.bias.items():
        scores[token] += bias
    if params.repeated is not None:
        old, penalty = scores[params.repeated], params.repetition_penalty
        scores[params.repeated] = np.where(old > 0, old / penalty, old * penalty)
    for token, penalty in params.penalties.items():
        scores[token] -= penalty
    if params.allowed is not None:
        scores[np.unpackbits(params.allowed, count=len(scores), bitorder="little") == 0] = -np.inf
    return scores


def reference_token(scores, params):
    if params.temperature == 0:
        return scores.argmax()
    relative = (scores - scores.max()).astype(np.float64)
    order = np.argsort(-relative, kind="stable")
    likelihood = np.exp(relative[order])
    count = min(np.sum(likelihood >= params.min_p), params.top_k or len(scores))
    if params.top_p < 1:
        mass = likelihood.cumsum()
        count = min(count, np.searchsorted(mass, params.top_p * mass[-1]) + 1)
    kept = np.sort(order[:count])
    bounds = np.exp(relative[kept] / params.temperature).cumsum()
    return kept[np.searchsorted(bounds, params.draw * bounds[-1], side="right")]


def assert_matches_reference(token, scores, params):
    draws = np.clip([params.draw - ROUNDING, params.draw + ROUNDING], 0, ALMOST_ONE)
    low, high = (reference_token(scores, replace(params, draw=draw)) for draw in draws)
    assert low <= token <= high
    assert scores[token] > -np.inf


def tokens_for(logits, params):
    """One row of logits under each set of parameters."""
    rows = mx.broadcast_to(mx.array(logits, mx.float32), (len(params), len(logits)))
    return sample(rows, params)[0].tolist()


def reachable(logits, **fields):
    draws = [*np.linspace(0, 1, 200, endpoint=False).tolist(), ALMOST_ONE]
    params = SamplingParams(**{"temperature": 1.0} | fields)
    return set(tokens_for(logits, [replace(params, draw=draw) for draw in draws]))


def random_params(rng, width):
    def some_tokens():
        return {int(token): float(rng.normal() * 3) for token in rng.integers(width, size=5)}

    allowed = rng.integers(256, size=(width + 31) // 32 * 4, dtype=np.uint8)
    allowed[0] |= 1
    choices = {
        "bias": some_tokens(),
        "repetition_penalty": float(rng.uniform(0.5, 2)),
        "repeated": rng.integers(width, size=20, dtype=np.int32),
        "penalties": some_tokens(),
        "allowed": allowed,
        "wants_scores": True,
        "min_p": float(rng.uniform() ** 6),
        "top_k": int(rng.integers(1, width + 1)),
        "top_p": float(rng.uniform()),
    }
    return SamplingParams(
        **{name: value for name, value in choices.items() if rng.uniform() < 0.5},
        temperature=float(rng.choice([0, 0.3, 0.8, 1, 5])),
        draw=float(rng.uniform()),
    )


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16, mx.float16])
@pytest.mark.parametrize("width", [1, 7, 64, 1003, 5000])
def test_random_batches_match_the_reference_and_rows_are_independent(width, dtype):
    rng = np.random.default_rng(width)
    spreads = rng.choice([0.01, 1, 4], size=(40, 1))
    logits = mx.array(rng.normal(size=(40, width)) * spreads).astype(dtype)
    before = np.array(logits.astype(mx.float32))
    params = [random_params(rng, width) for _ in before]
    tokens, scores = sample(logits, params)
    assert (tokens.dtype, tokens.shape) == (mx.int32, (40,))
    for row, (token, each) in enumerate(zip(tokens.tolist(), params, strict=True)):
        want = reference_scores(before[row], each)
        assert_matches_reference(token, want, each)
        assert sample(logits[row : row + 1], [each])[0].item() == token
        if each.wants_scores:
            assert np.array_equal(np.array(scores[row]), want)
        else:
            assert scores[row] is None
    assert np.array_equal(np.array(logits.astype(mx.float32)), before)


def test_a_long_tail_keeps_its_share_of_a_large_vocabulary():
    logits = np.full(150_000, -17, np.float32)
    logits[0] = 0
    params = SamplingParams(temperature=1.0, draw=0.997)
    assert_matches_reference(tokens_for(logits, [params])[0], logits, params)


@pytest.mark.parametrize("temperature", [0.0, 0.8])
@pytest.mark.parametrize("place", [0, 9, 18])
def test_a_best_score_that_is_not_finite_gives_no_token(temperature, place):
    logits = np.zeros((4, 19), np.float32)
    logits[:, place] = np.nan, np.inf, 0, 50
    logits[2] = -np.inf
    params = SamplingParams(temperature=temperature, top_p=0.9, top_k=3, draw=0.5)
    assert sample(mx.array(logits), [params] * 4)[0].tolist() == [NO_TOKEN] * 3 + [place]


def test_extreme_parameters():
    logits = [1, 3, -np.inf, 2.999, -1e30, 0]
    assert reachable(logits, temperature=1e-320) == {1}
    assert reachable(logits, top_p=0) == {1}
    assert reachable(logits, min_p=1) == {1}
    assert reachable(logits, temperature=1e300) == {0, 1, 3, 4, 5}
    assert reachable(logits, temperature=1e300, top_k=4) == {0, 1, 3, 5}
    assert reachable(logits, top_k=-1) == reachable(logits, top_k=6) == {0, 1, 3, 5}


def test_filters_cut_through_ties_by_id():
    logits = [0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]
    assert reachable(logits, temperature=0) == reachable(logits, top_k=1) == {1}
    assert reachable(logits, top_k=4) == {0, 1, 2, 11}
    assert reachable([5] * 20, top_p=0.49) == set(range(10))


def test_no_draw_reaches_a_banned_token():
    logits = np.zeros(2000, np.float32)
    logits[0] = np.nan
    allowed = np.zeros(200, np.uint8)  # Shorter than the vocabulary.
    allowed[[70, 130]] = 0b110, 0b1
    assert reachable(logits, allowed=allowed, bias={562: -np.inf}) == {561, 1040}
    assert reachable(logits, allowed=allowed, top_k=50, top_p=0.999) == {561, 562, 1040}


def test_nothing_is_evaluated():
    rng = np.random.default_rng(0)
    params = [random_params(rng, 100) for _ in range(16)]

    def step(logits):  # Evaluating an array while it is traced is an error.
        return sample(logits, params)[0]

    mx.enable_compile()
    try:
        assert mx.compile(step)(mx.zeros((16, 100))).shape == (16,)
    finally:
        mx.disable_compile()
