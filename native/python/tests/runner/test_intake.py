"""Jobs are prepared beside the loop, so that a slow one holds up neither streams nor quick jobs."""

import threading

import pytest
from rig import OneRank, job, tokens_of

from exo_runner import intake
from exo_runner.frontend import prompts
from exo_runner.protocol.messages import Cancel, Tool

SLOW = {"a long text": {"content": "x" * 200_000}, "a grammar": {"schema": '{"type": "null"}'}}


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
        job(tools=[Tool("f", "{}")]),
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
    rank.loop.intake._prepare = lambda each, check: (
        order.append(each.request) or prepare(each, check)
    )
    rank.run(*many, job(caller="bo", **slow), until=lambda: True)
    gate.set()
    rank.run()
    assert order.index("r") <= 2


def test_a_thread_that_is_stuck_ends_the_runner_even_if_its_client_has_left(
    random_model, gate, monkeypatch
):
    rank = OneRank(random_model, threads=True)
    rank.run(job(seed=9), until=lambda: rank.loop.intake._seen_at)
    rank.run(Cancel("r", 1), until=lambda: True)
    monkeypatch.setattr(intake, "_STUCK_SECONDS", 0)
    with pytest.raises(TimeoutError, match="no progress"):
        rank.run()
