"""Guessing changes how many steps an answer takes, and never the answer."""

import random
from types import SimpleNamespace

import pytest
import tiny
from rig import OneRank, job, text_of, tokens_of

from exo_runner import draft
from exo_runner.scheduler import speculation
from exo_runner.scheduler.lookup import Lookup
from exo_runner.scheduler.speculation import Speculator

WILD = {"temperature": 1.5, "min_p": 0.0, "repetition_penalty": 1.3, "frequency_penalty": 0.5}


class Oracle:
    """Knows the answer, and spoils one guess in five."""

    def __init__(self, answer):
        self.answer, self.draw = answer, random.Random(1)

    def guess(self, sequence):
        ahead = self.answer[len(self.answer) - sequence.tokens_left :][: self.draw.randrange(6)]
        return [token if self.draw.random() < 0.8 else (token + 1) % 256 for token in ahead[:-1]]

    def observe(self, *_):
        pass

    rest = observe


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3_5", "nemotron_h"])
def test_right_and_wrong_guesses_leave_the_answer_as_it_was(family, tmp_path):
    rank = OneRank(tiny.write_model(tmp_path, family), prefix_cache=True)
    each = job("x" * 40, max_tokens=60, sampling=WILD, logprobs=True)
    plain = [output for output in rank.answer(each) if output.tokens]

    rank.leader._speculator = Oracle(tokens_of(plain))
    rank.steps.clear()
    rank.run(each, until=lambda: len(tokens_of(rank.outputs())) > 30)
    rank.run(job(request="joins", max_tokens=3))
    guessed = [output for output in rank.outputs() if output.tokens]

    assert [(o.position, o.tokens, o.text) for o in guessed] == [
        (o.position, o.tokens, o.text) for o in plain
    ]
    assert [o.logprobs[0].logprob for o in guessed] == pytest.approx(
        [o.logprobs[0].logprob for o in plain], abs=1e-3
    )
    finish = guessed[-1].finish
    assert 0 < finish.accepted_tokens < finish.drafted_tokens


def test_lookup_copies_from_the_prompt_and_stops_where_plain_decoding_would(alphabet_model):
    rank = OneRank(alphabet_model, speculation=True)
    outputs = rank.answer(job("abcdefghijklmnopqrstuvwxyz", prefix="abcdefghij", stop=["r"]))
    finish = outputs[-1].finish
    assert (text_of(outputs), finish.stop_string, finish.completion_tokens) == ("klmnopq", "r", 8)
    assert finish.accepted_tokens > 0


@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_a_draft_that_is_the_model_itself_is_always_right(family, tmp_path, monkeypatch):
    monkeypatch.setattr(speculation._Estimate, "observe", lambda *_: None)  # Times vary.
    monkeypatch.setattr(Lookup, "guess", lambda *_: [])
    folder = tiny.write_model(tmp_path, family)
    plain, rank = OneRank(folder), OneRank(folder, speculation=True, draft_dir=str(folder))
    rank.leader._speculator._draft_cost.value = rank.leader._speculator._verify_cost.value = 0
    monkeypatch.setattr(draft, "_CHUNK_SECONDS", 1e-9)  # It catches up at once, 8 tokens a step.
    for prompt in ["x" * 50, "x" * 30 + "y"]:
        each = job(prompt, max_tokens=40, sampling={"temperature": 1.5, "min_p": 0.0})
        outputs = rank.answer(each)
        assert tokens_of(outputs) == tokens_of(plain.answer(each))
        assert outputs[-1].finish.accepted_tokens == outputs[-1].finish.drafted_tokens > 10


def test_a_draft_that_cannot_be_loaded_is_left_out(random_model, tmp_path, capsys):
    rank = OneRank(random_model, speculation=True, draft_dir=str(tmp_path))
    assert "without the draft" in capsys.readouterr().err
    assert len(tokens_of(rank.answer(job()))) == 24


def test_latent_attention_never_guesses(tmp_path):
    rank = OneRank(tiny.write_model(tmp_path, "deepseek_v3"), speculation=True)
    assert rank.leader._speculator is None


def test_a_draft_that_is_wrong_changes_nothing(random_model, alphabet_model, monkeypatch):
    monkeypatch.setattr(draft, "_CHUNK_SECONDS", 1e-9)
    rank = OneRank(random_model, speculation=True, draft_dir=str(alphabet_model))
    rank.leader._speculator._draft_cost.value = rank.leader._speculator._verify_cost.value = 0
    outputs = rank.answer(job(sampling=WILD))
    assert tokens_of(outputs) == tokens_of(OneRank(random_model).answer(job(sampling=WILD)))
    assert outputs[-1].finish.drafted_tokens > 0


def speedup(text, verify_cost):
    """Over plain decoding of the second half of a text, where a plain step takes a second."""
    speculator, seconds = Speculator(None, trimmable=True), 0
    half = len(text) // 2
    sequence = SimpleNamespace(tokens=text[:half], tokens_left=half, lookup=Lookup())
    while sequence.tokens_left:
        guesses, ahead = speculator.guess(sequence), text[len(sequence.tokens) :]
        right = next((i for i, guess in enumerate(guesses) if guess != ahead[i]), len(guesses))
        speculator.observe(len(guesses), right, 1 + verify_cost * len(guesses))
        seconds += 1 + verify_cost * len(guesses)
        sequence.tokens += ahead[: right + 1]
        sequence.tokens_left -= right + 1
    return half / seconds


def test_it_guesses_far_on_an_edited_copy():
    original = random.Random(1).choices(range(500), k=1000)
    edited = [0 if place % 100 == 50 else token for place, token in enumerate(original)]
    assert speedup(original + edited, verify_cost=0.25) > 2.5


def test_it_backs_off_where_guesses_are_wrong_or_dear():
    draw = random.Random(1)
    assert speedup(draw.choices(range(8), k=2000), verify_cost=0.25) > 0.98
    assert speedup(draw.choices(range(500), k=1000) * 2, verify_cost=1.5) > 0.9
