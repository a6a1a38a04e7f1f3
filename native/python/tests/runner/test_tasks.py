import pytest
import tiny
from rig import OneRank, job, text_of, tokens_of

from exo_runner.frontend import chat
from exo_runner.protocol.messages import Bias, Finish, Tool


@pytest.fixture
def rank(alphabet_model):
    return OneRank(alphabet_model, prefix_cache=True)


def test_a_text_is_completed_as_it_is(rank):
    by_text = rank.answer(job(task="complete", texts=["w"]))
    by_tokens = rank.answer(job(task="complete", tokens=[tiny.BEGIN, ord("w")]))
    for outputs in (by_text, by_tokens):
        assert (text_of(outputs), outputs[-1].finish.prompt_tokens) == ("xyz", 2)


def test_counting_and_loading_wait_for_nothing_and_a_full_queue_rejects_the_rest(rank):
    rank.loop.max_waiting = 1
    rank.run(job(request="first"), job(), until=lambda: True)
    assert rank.outputs()[0].finish.overloaded
    assert [output.finish for output in rank.answer(job(task="load"))] == [Finish("stop")]
    [counted] = rank.answer(job("x" * 5000, task="count"))
    assert counted.finish == Finish("stop", prompt_tokens=5000 + len("_[user][assistant]"))


def test_a_huge_count_is_estimated(rank, monkeypatch):
    monkeypatch.setattr("exo_runner.frontend.tokenizing._PIECE_CHARACTERS", 1000)
    [counted] = rank.answer(job("é" * 1_000_000, task="count"))
    assert counted.finish.prompt_tokens == pytest.approx(2_000_000, rel=0.01)


@pytest.mark.parametrize("tool", [False, True])
def test_an_oversized_conversation_never_reaches_the_template(rank, monkeypatch, tool):
    monkeypatch.delattr(chat, "render")
    huge = "x" * 2_000_000
    prompt = {"tools": [Tool("f", "{}", huge)]} if tool else {"content": huge}
    [rejected], [counted] = rank.answer(job(**prompt)), rank.answer(job(task="count", **prompt))
    assert (rejected.finish.too_long, rejected.finish.field) == (True, "messages")
    assert "about 2000000 tokens" in rejected.finish.error
    assert counted.finish.prompt_tokens == 2_000_000


def test_a_benchmark_never_ends_early(rank):
    outputs = rank.answer(job(prefix="x", benchmark=True))
    assert (len(tokens_of(outputs)), outputs[-1].finish.reason) == (24, "length")


def test_a_bias_bans_a_token_or_forces_it(rank):
    bias = [Bias(ord("b"), -100), Bias(ord("!"), 100)]
    assert text_of(rank.answer(job(prefix="a", max_tokens=1, sampling={"bias": bias}))) == "!"


def test_a_job_may_stay_out_of_the_prefix_cache(rank):
    def cached(**options):
        return rank.answer(job("x" * 100, max_tokens=1, **options))[-1].finish.cached_tokens

    assert [cached(no_prefix_cache=True), cached(), cached(no_prefix_cache=True)] == [None] * 3
    assert cached() > 100


def test_half_a_surrogate_pair_is_no_error(rank):
    outputs = rank.answer(job(tools=[Tool("f", '{"title": "\\ud800"}')], max_tokens=1))
    assert outputs[-1].finish.reason == "length"


@pytest.mark.parametrize(
    ("prompt", "field", "too_long"),
    [
        ({"task": "embed", "texts": ["a"]}, "model", None),
        ({"task": "complete"}, "input", None),
        ({"task": "complete", "tokens": [-1]}, "input", None),
        ({"task": "complete", "tokens": [1] * tiny.CONTEXT}, "input", True),
        ({"content": "x" * tiny.CONTEXT}, "messages", True),
        ({"sampling": {"bias": [Bias(tiny.VOCABULARY, 1)]}}, "logit_bias", None),
        ({"sampling": {"bias": [Bias(1, 1e300)]}}, "logit_bias", None),
        ({"tools": [Tool("f", "[]")]}, "tools", None),
    ],
)
def test_a_rejection_names_its_field(rank, prompt, field, too_long):
    [output] = rank.answer(job(**prompt))
    finish = output.finish
    assert (finish.reason, finish.field, finish.too_long) == ("rejected", field, too_long)
