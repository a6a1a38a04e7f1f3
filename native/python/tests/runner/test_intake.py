"""Jobs are prepared beside the loop, so that a slow one holds up neither streams nor quick jobs."""

import threading

import pytest
from rig import OneRank, job, tokens_of

from exo_runner.frontend import prompts
from exo_runner.protocol.messages import Cancel

SLOW = {"a long text": {"content": "x" * 100_000}, "a grammar": {"schema": '{"type": "null"}'}}


@pytest.fixture
def gate(monkeypatch):
    """Until it is set, no job with the seed 9 is tokenized."""
    opened, encode = threading.Event(), prompts.encode

    def gated(prompt, *rest):
        assert prompt.seed != 9 or opened.wait(120)
        return encode(prompt, *rest)

    monkeypatch.setattr(prompts, "encode", gated)
    yield opened
    opened.set()


@pytest.mark.parametrize("kind", SLOW)
def test_a_job_is_answered_while_a_slow_one_is_prepared(kind, random_model, gate):
    rank = OneRank(random_model, threads=True)
    rank.run(
        job(request="slow", seed=9, **SLOW[kind]),
        job(),
        until=lambda: len(tokens_of(rank.outputs())) == 24,
    )
    assert rank.outputs("slow") == []
    gate.set()
    rank.run()
    assert rank.outputs("slow")[-1].finish


def test_a_job_that_is_cancelled_meanwhile_is_never_heard_of(random_model, gate):
    rank = OneRank(random_model, threads=True)
    rank.run(job(seed=9, **SLOW["a grammar"]), until=lambda: True)
    rank.run(Cancel("r", 1), job(request="next", **SLOW["a grammar"]), until=lambda: True)
    gate.set()
    rank.run()
    assert rank.outputs() == []
    assert rank.outputs("next")[-1].finish.reason == "stop"


def test_callers_take_turns_at_slow_jobs(random_model, gate):
    rank, slow = OneRank(random_model, threads=True), SLOW["a long text"]
    many = [job(request=f"a{n}", caller="ann", seed=9, **slow) for n in range(6)]
    order, prepare = [], rank.loop.intake._prepare
    rank.loop.intake._prepare = lambda each: order.append(each.request) or prepare(each)
    rank.run(*many, job(caller="bo", **slow), until=lambda: True)
    gate.set()
    rank.run()
    assert order.index("r") <= 2
