import dataclasses
import json
from collections import Counter

import mlx.core as mx
import numpy as np
import pytest
import tiny
from rig import OneRank, job, tokens_of

from exo_runner.engines.mlx.sampler import sample
from exo_runner.frontend.sampling import Sampler, Settings, model_defaults

CHANCES = np.array([0.1, 0.5, 0.02, 0.3, 0.08])
LOGITS = np.log(CHANCES).astype(np.float32)


def shares(**settings):
    sampler = Sampler(Settings(**settings), 7, [], len(LOGITS))
    params = [sampler.plain_params(position) for position in range(2000)]
    counts = Counter(sample(mx.tile(mx.array(LOGITS), (2000, 1)), params)[0].tolist())
    return np.array([counts[token] / 2000 for token in range(len(LOGITS))])


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_draws_follow_the_distribution(temperature):
    weights = CHANCES ** (1 / temperature)
    assert shares(temperature=temperature) == pytest.approx(weights / weights.sum(), abs=0.03)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"temperature": 0}, [1]),
        ({"temperature": 1e-320}, [1]),
        ({"top_k": 2}, [1, 3]),
        ({"top_p": 0.85}, [0, 1, 3]),
        ({"top_p": 0}, [1]),
        ({"min_p": 0.1}, [0, 1, 3, 4]),
        ({"min_p": 1}, [1]),
        ({"top_p": 0.85, "top_k": 4, "min_p": 0.5}, [1, 3]),
    ],
)
def test_filters_keep_the_likeliest_tokens(settings, kept):
    assert np.flatnonzero(shares(**settings)).tolist() == kept


def penalized(**settings):
    sampler = Sampler(Settings(**settings), 0, [0, 1], 4)
    sampler.record(2)
    params = dataclasses.replace(sampler.params(drafts=[2, 3]), wants_scores=True)
    return sample(mx.array([[4.0, 4, 4, -4]]), [params])[1][0].tolist()


def test_the_repetition_penalty_sees_a_window_of_prompt_and_answer():
    assert penalized(repetition_penalty=2, repetition_window=4) == [4, 2, 2, -8]


def test_presence_and_frequency_penalties_see_only_the_answer():
    assert penalized(presence_penalty=1, frequency_penalty=0.5) == [4, 4, 2, -5.5]


def test_logits_that_are_not_numbers_end_the_job(random_model):
    rank = OneRank(random_model)
    rank.engine._model._model.lm_head.weight *= mx.nan
    assert "not a number" in rank.answer(job())[-1].finish.error


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({}, Settings(temperature=1, top_p=1, top_k=0, min_p=0, repetition_penalty=1)),
        ({"temperature": 0.6, "top_p": 0.9, "top_k": 20.0}, Settings(0.6, 0.9, 20)),
        ({"do_sample": False, "temperature": 0.6}, Settings(temperature=0)),
        ({"repetition_penalty": 1.05}, Settings(repetition_penalty=1.05, repetition_window=2**31)),
        ({"temperature": "hot", "top_p": 9, "top_k": 999, "min_p": None}, Settings()),
    ],
)
def test_the_defaults_are_the_generation_configs(stated, expected):
    assert model_defaults(stated, 100) == expected


def test_a_caller_overrides_the_models_defaults_one_by_one(tmp_path):
    (tiny.write_model(tmp_path) / "generation_config.json").write_text(json.dumps({"top_k": 1}))
    rank = OneRank(tmp_path)

    def answers(**sampling):
        return {tuple(tokens_of(rank.answer(job(seed=n, sampling=sampling)))) for n in range(3)}

    assert answers() == answers(temperature=2) == answers(temperature=0)
    assert len(answers(top_k=0)) == 3
