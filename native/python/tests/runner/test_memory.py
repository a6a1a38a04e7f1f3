"""Caches stay within the budget: by eviction first, then by queueing."""

import math
import random

import pytest
import tiny
from rig import OneRank, job, text_of, tokens_of

from exo_runner.protocol.messages import Budget, Cancel
from exo_runner.scheduler import memory


def budget_for(rank, *lengths):
    return Budget([sum(map(rank.capabilities.footprint.sequence, lengths))])


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3_5", "deepseek_v32"])
def test_any_mix_of_work_stays_in_budget_and_answers_the_same(family, tmp_path):
    folder, rng = tiny.write_model(tmp_path, family), random.Random(1)
    jobs = [
        job(
            "s" * 60 + rng.choice("ab") * rng.randrange(200),
            request=f"r{n}",
            seed=n,
            max_tokens=rng.randrange(5, 25),
        )
        for n in range(8)
    ]
    free = OneRank(folder)
    expected = [tokens_of(free.answer(each)) for each in jobs]

    rank = OneRank(folder, prefix_cache=True)
    budget = budget_for(rank, 200, 200, 200)
    rank.run(budget)
    queued = False

    def watch():
        nonlocal queued
        queued |= bool(rank.loop.scheduler.waiting)
        assert rank.cache_bytes() <= budget.bytes[0]

    rank.run(*jobs, until=watch)
    assert [tokens_of(rank.outputs(each.request)) for each in jobs] == expected
    assert queued
    assert rank.capabilities.padded == (family == "deepseek_v32")


def test_when_the_budget_shrinks_the_youngest_waits_and_then_goes_on(random_model):
    rank = OneRank(random_model)
    old, young = job(request="old", max_tokens=40), job("Ho", request="young", max_tokens=40)
    expected = tokens_of(rank.answer(young))
    rank.steps.clear()
    rank.run(old, young, until=lambda: len(tokens_of(rank.outputs("young"))) == 5)

    rank.run(budget_for(rank, 100), until=lambda: rank.outputs("old")[-1].finish)
    assert len(tokens_of(rank.outputs("young"))) == 5
    rank.run()
    assert tokens_of(rank.outputs("young")) == expected


@pytest.mark.parametrize("returns", [True, False])
def test_a_job_outlasts_a_short_shortage_but_not_a_long_one(returns, random_model, monkeypatch):
    monkeypatch.setattr(memory, "_GRACE_SECONDS", math.inf)
    rank = OneRank(random_model)
    rank.run(budget_for(rank, 100), job(), until=lambda: len(tokens_of(rank.outputs())) == 5)
    rank.run(budget_for(rank, 10), until=lambda: not rank.loads[-1].running)
    assert rank.cache_bytes() == 0

    if not returns:
        monkeypatch.setattr(memory, "_GRACE_SECONDS", 0)
    rank.run(budget_for(rank, 100 if returns else 10))
    assert rank.outputs()[-1].finish.completion_tokens == (24 if returns else 5)


def test_a_prompt_that_memory_cannot_hold_is_rejected_with_both_counts(random_model):
    rank = OneRank(random_model)
    rank.run(budget_for(rank, 100), job("x" * 500), job(request="small"))
    finish = rank.outputs()[-1].finish
    assert (finish.reason, finish.field) == ("rejected", "messages")
    assert "has 518 tokens" in finish.error
    assert "holds 100" in finish.error
    assert (finish.too_long, finish.prompt_tokens, finish.context_length) == (True, 518, 100)
    assert rank.outputs("small")[-1].finish.reason == "length"


def test_an_answer_that_fills_memory_ends_with_all_its_text(alphabet_model):
    rank = OneRank(alphabet_model)
    rank.run(budget_for(rank, 23), job(prefix="a", stop=["cdeX"]))
    assert (text_of(rank.outputs()), rank.outputs()[-1].finish.reason) == ("bcd", "length")


def test_a_hit_needs_no_memory_for_a_second_copy(alphabet_model):
    rank = OneRank(alphabet_model, prefix_cache=True)
    rank.run(budget_for(rank, 1100))
    for _ in range(3):
        finish = rank.answer(job("x" * 1000, max_tokens=1))[-1].finish
    assert finish.cached_tokens == finish.prompt_tokens - 1


def test_short_sequences_are_not_padded_to_a_long_one(alphabet_model):
    rank = OneRank(alphabet_model)
    short = [job(request=f"s{n}", prefix="\1", max_tokens=99) for n in range(7)]
    long = job("x" * 2000, prefix="\1", max_tokens=99)
    rank.run(long, *short, until=lambda: len(tokens_of(rank.steps[-1])) == 8)
    assert len(tokens_of(rank.steps[-1])) == 8
    assert rank.cache_bytes() < 2.5 * rank.capabilities.footprint.per_token * 2000

    rank.run(*(Cancel(each.request, 1) for each in [long, *short]))
    assert rank.cache_bytes() == 0
