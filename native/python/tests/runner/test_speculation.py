"""Speculation changes how many steps an answer takes, and never the answer."""

import random

import pytest
import tiny
from rig import OneRank, job, text_of, tokens_of

from exo_runner.scheduler import draft_model, speculation
from exo_runner.scheduler.lookup import Lookup

WILD = {"temperature": 1.5, "min_p": 0.0, "repetition_penalty": 1.3, "frequency_penalty": 0.5}


@pytest.fixture
def free_drafts(monkeypatch, steady_chunks):
    """Times vary, so they decide nothing. A draft model catches up at once, 8 tokens a step."""
    monkeypatch.setattr(speculation._Estimate, "observe", lambda *_: None)
    monkeypatch.setattr(speculation, "_FIRST_VERIFY_COST", 0)
    monkeypatch.setattr(speculation, "_FIRST_DRAFT_COST", 0)
    monkeypatch.setattr(draft_model, "_CHUNK_SECONDS", 1e-9)


@pytest.mark.parametrize("clients", [1, 3])
@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3_5", "nemotron_h"])
def test_right_and_wrong_drafts_leave_each_answer_as_it_was(family, clients, tmp_path):
    folder, rng = tiny.write_model(tmp_path, family), random.Random(1)
    jobs = [
        job("x" * (40 + n), request=f"r{n}", seed=n, max_tokens=60, sampling=WILD, logprobs=True)
        for n in range(clients)
    ]
    plain = OneRank(folder)
    alone = {each.request: [o for o in plain.answer(each) if o.tokens] for each in jobs}

    def oracle(sequence):
        """Knows the answer, and spoils one draft in five."""
        ahead = tokens_of(alone.get(sequence.job.request, []))[-sequence.request.tokens_left : -1]
        return [t if rng.random() < 0.8 else (t + 1) % 256 for t in ahead[: rng.randrange(6)]]

    rank = OneRank(folder, prefix_cache=True, speculation=True)
    rank.speculation.propose = lambda sequences: list(map(oracle, sequences))
    rank.run(*jobs, until=lambda: len(tokens_of(rank.outputs("r0"))) > 30)
    rank.run(job(request="joins", max_tokens=3))

    for request, expected in alone.items():
        drafted = [output for output in rank.outputs(request) if output.tokens]
        assert [(o.position, o.tokens, o.text) for o in drafted] == [
            (o.position, o.tokens, o.text) for o in expected
        ]
        assert [o.logprobs[0].logprob for o in drafted] == pytest.approx(
            [o.logprobs[0].logprob for o in expected], abs=1e-3
        )
        assert 0 < drafted[-1].finish.accepted_tokens < drafted[-1].finish.drafted_tokens


@pytest.mark.parametrize("run_ahead", [False, True])
def test_several_clients_copy_from_their_prompts_in_few_steps(
    run_ahead, alphabet_model, free_drafts
):
    rank, text = (
        OneRank(alphabet_model, speculation=True, run_ahead=run_ahead),
        bytes(range(35, 123)),
    )
    jobs = [job(text.decode(), request=f"r{n}", prefix="#", max_tokens=99) for n in range(4)]
    rank.run(*jobs)
    assert {text_of(rank.outputs(each.request)) for each in jobs} == {text[1:].decode()}
    assert len(rank.steps) < len(text) / 2


def test_lookup_copies_from_the_prompt_and_stops_where_plain_decoding_would(alphabet_model):
    rank = OneRank(alphabet_model, speculation=True)
    outputs = rank.answer(job("abcdefghijklmnopqrstuvwxyz", prefix="abcdefghij", stop=["r"]))
    finish = outputs[-1].finish
    assert (text_of(outputs), finish.stop_string, finish.completion_tokens) == ("klmnopq", "r", 8)
    assert finish.accepted_tokens > 0


@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_a_draft_that_is_the_model_itself_is_always_right(
    family, tmp_path, monkeypatch, free_drafts
):
    monkeypatch.setattr(Lookup, "propose", lambda *_: [])
    folder = tiny.write_model(tmp_path, family)
    plain, rank = OneRank(folder), OneRank(folder, speculation=True, draft_dir=str(folder))
    jobs = [
        job("x" * n, request=f"r{n}", max_tokens=60, sampling={"temperature": 1.5})
        for n in (30, 50)
    ]
    rank.run(*jobs)
    for each in jobs:
        outputs = rank.outputs(each.request)
        assert tokens_of(outputs) == tokens_of(plain.answer(each))
        assert outputs[-1].finish.accepted_tokens == outputs[-1].finish.drafted_tokens > 10


def test_a_draft_that_cannot_be_loaded_is_left_out(random_model, tmp_path, capsys):
    rank = OneRank(random_model, speculation=True, draft_dir=str(tmp_path))
    assert "without the draft" in capsys.readouterr().err
    assert len(tokens_of(rank.answer(job()))) == 24


def test_latent_attention_never_speculates(tmp_path):
    rank = OneRank(tiny.write_model(tmp_path, "deepseek_v3"), speculation=True)
    assert rank.speculation is None


def test_a_draft_that_is_wrong_changes_nothing(random_model, alphabet_model, free_drafts):
    rank = OneRank(random_model, speculation=True, draft_dir=str(alphabet_model))
    outputs = rank.answer(job(sampling=WILD))
    assert tokens_of(outputs) == tokens_of(OneRank(random_model).answer(job(sampling=WILD)))
    assert outputs[-1].finish.drafted_tokens > 0
