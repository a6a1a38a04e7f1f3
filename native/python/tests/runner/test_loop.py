import contextlib
import json
import math

import pytest
import tiny
from msgspec.structs import replace
from rig import OneRank, job, text_of, tokens_of

from exo_runner.protocol.messages import Cancel, Load, Phase, Prefill
from exo_runner.scheduler.limits import Limits

WILD = {"temperature": 1.5, "min_p": 0.0, "repetition_penalty": 1.3, "frequency_penalty": 0.5}


@pytest.fixture
def rank(random_model):
    return OneRank(random_model)


@pytest.fixture
def alphabet(alphabet_model):
    return OneRank(alphabet_model)


def test_batched_equals_alone(random_model):
    jobs = [
        job("x" * 30 * n, request=f"r{n}", seed=n, max_tokens=10 + 3 * n, sampling=WILD)
        for n in range(5)
    ]
    rank = OneRank(random_model, max_batch=3)
    alone = [tokens_of(rank.answer(each)) for each in jobs]

    rank.steps.clear()
    rank.run(*jobs)
    assert [tokens_of(rank.outputs(each.request)) for each in jobs] == alone
    assert max(len(tokens_of(step)) for step in rank.steps) == 3


def test_replay_from_any_position_equals_an_uninterrupted_answer(rank):
    original = job(sampling=WILD, logprobs=True)
    whole = [output for output in rank.answer(original) if output.tokens]
    assert any(output.text == "" for output in whole), "no half of a character was held back"

    for cut in range(1, len(whole)):
        accepted, *outputs = rank.answer(replace(original, replay=tokens_of(whole[:cut])))
        rest = [output for output in outputs if output.tokens]
        assert accepted.prefill == Prefill(0, whole[-1].finish.prompt_tokens + cut)
        assert [(o.position, o.tokens, o.text) for o in rest] == [
            (o.position, o.tokens, o.text) for o in whole[cut:]
        ]
        assert rest[0].logprobs[0].logprob == pytest.approx(
            whole[cut].logprobs[0].logprob, abs=1e-3
        )
        assert rest[-1].finish.completion_tokens == len(whole)


def test_replay_keeps_what_a_stop_string_held_back(alphabet):
    assert (
        text_of(alphabet.answer(job(prefix="a", stop=["cdX"], replay=b"bcd", max_tokens=4)))
        == "cde"
    )
    stopped = alphabet.answer(job(prefix="a", stop=["cde"], replay=b"bcd"))
    assert (text_of(stopped), stopped[-1].finish.stop_string) == ("", "cde")


def test_a_replay_that_has_reached_the_limit_ends_at_once(alphabet):
    [output] = alphabet.answer(job(prefix="a", replay=b"bc", max_tokens=2))
    assert (output.position, output.tokens, output.finish.reason) == (2, None, "length")


def test_an_end_token_counts_but_adds_no_text(alphabet):
    outputs = alphabet.answer(job(prefix="w"))
    finish = outputs[-1].finish
    assert (text_of(outputs), finish.reason, finish.completion_tokens) == ("xyz", "stop", 4)


def test_the_context_ends_an_answer_that_has_no_other_limit(rank):
    rank.language.context_length = 30
    finish = rank.answer(job(max_tokens=0))[-1].finish
    assert (finish.reason, finish.prompt_tokens + finish.completion_tokens) == ("length", 30)


def test_seeds_decide_the_answer(rank):
    first, again, other = (tokens_of(rank.answer(job(seed=s, sampling=WILD))) for s in (0, 0, 1))
    assert first == again != other


def test_logprobs_are_normalised_and_in_falling_order(rank):
    greedy = job(logprobs=True, top_logprobs=tiny.VOCABULARY, sampling={"temperature": 0})
    [chosen] = rank.answer(greedy)[-1].logprobs
    values = [entry.logprob for entry in chosen.top]
    assert values == sorted(values, reverse=True)
    assert sum(map(math.exp, values)) == pytest.approx(1, abs=1e-4)
    assert (chosen.bytes, chosen.logprob) == (chosen.top[0].bytes, values[0])


def test_a_long_prompt_is_prefilled_between_the_tokens_of_others(rank):
    rank.run(job(max_tokens=100), until=lambda: tokens_of(rank.outputs()))
    before = len(tokens_of(rank.outputs()))
    long = job("x" * 500, request="long", max_tokens=1)
    rank.run(long, until=lambda: tokens_of(rank.outputs("long")))
    progress = [output.prefill for output in rank.outputs("long") if output.prefill]
    assert progress[0].done == 0
    assert progress[-1].done == progress[-1].total
    assert len(tokens_of(rank.outputs())) - before >= len(progress) - 1 > 1


def test_a_short_prompt_does_not_wait_for_a_long_one(rank):
    rank.run(job("x" * 3000, request="long"), job(), until=lambda: tokens_of(rank.outputs()))
    assert rank.outputs("long")[-1].prefill.done < 1000


def test_progress_moves_with_every_layer_of_a_chunk(rank):
    before = rank.progress.count
    rank.run(job("x" * 500), until=lambda: len(rank.outputs()) > 1)
    assert rank.progress.phase == Phase.PREFILLING
    assert rank.progress.count - before >= tiny.LAYERS


def test_cancelled_jobs_fall_silent_and_the_rest_go_on(random_model, monkeypatch):
    monkeypatch.setattr(Limits, "max_running", lambda *_: 3)
    rank = OneRank(random_model)
    expected = tokens_of(rank.answer(job()))
    rank.steps.clear()
    others = [
        job(request="decoding"),
        job("x" * 3000, request="prefilling"),
        job(request="waiting"),
    ]
    rank.run(job(), *others, until=lambda: tokens_of(rank.outputs("decoding")))

    heard = [len(rank.outputs(other.request)) for other in others]
    rank.run(*(Cancel(other.request, 1) for other in others))
    assert [len(rank.outputs(other.request)) for other in others] == heard
    assert tokens_of(rank.outputs()) == expected
    assert rank.progress.phase == Phase.IDLE


def test_a_new_attempt_replaces_the_old_one_and_survives_its_cancellation(rank):
    rank.run(job(attempt=1), job(attempt=2), Cancel("r", 1))
    assert {output.attempt for output in rank.outputs() if output.tokens} == {2}
    assert rank.outputs()[-1].finish.reason == "length"


@pytest.mark.parametrize(
    ("bad", "field", "words"),
    [
        (job("raise"), "messages", ["not this"]),
        (job("x" * 5000), "messages", ["5018", str(tiny.CONTEXT)]),
        (job(sampling={"top_k": 10**12}), "top_k", [str(tiny.VOCABULARY)]),
        (job(sampling={"repetition_penalty": 0}), "repetition_penalty", ["above 0"]),
        (job(replay=[tiny.VOCABULARY]), "messages", ["token"]),
    ],
)
def test_a_bad_job_ends_alone(rank, bad, field, words):
    rank.run(job(request="good"), bad)
    [output] = rank.outputs()
    assert (output.finish.reason, output.finish.field) == ("rejected", field)
    assert all(word in output.finish.error for word in words)
    assert rank.outputs("good")[-1].finish.reason == "length"


def test_odd_but_legal_jobs_are_answered(alphabet):
    odd = job("\0\ufffd", prefix="w", max_tokens=2**63 - 1, seed=2**64 - 1, sampling={"top_p": 0})
    assert text_of(alphabet.answer(odd)) == "xyz"


@pytest.mark.parametrize(("length", "count"), [(1_000_000, "999"), (16_000_000, "16000000")])
def test_a_huge_prompt_is_rejected_without_tokenizing_it_all(rank, length, count):
    encode, lengths = rank.language.tokenizer.encode, []

    def counting(text, **options):
        lengths.append(len(text))
        return encode(text[:100_000], **options)

    rank.language.tokenizer.encode = counting
    [output] = rank.answer(job("x" * length))
    assert f"about {count}" in output.finish.error
    assert str(tiny.CONTEXT) in output.finish.error
    assert sum(lengths) < 100_000


def test_a_huge_prompt_is_rejected_even_if_the_tokenizer_drops_it(rank):
    rank.language.tokenizer.encode = lambda *_, **__: [1]
    [output] = rank.answer(job("\x04" * 16_000_000))
    assert "16000020 characters" in output.finish.error


def test_a_panic_in_the_tokenizer_ends_one_job_with_a_short_error(rank):
    def panic(text, **_):
        raise BaseException(text)

    rank.language.tokenizer.encode = panic
    [output] = rank.answer(job("x" * 50_000))
    assert output.finish.reason == "rejected"
    assert len(output.finish.error) <= 1000


def test_a_model_whose_cache_cannot_batch_still_answers(tmp_path):
    rank = OneRank(tiny.write_model(tmp_path, "llama4"), max_batch=1)
    assert not rank.capabilities.can_batch
    rank.run(job(), job(request="next"))
    assert len(tokens_of(rank.outputs())) == 24
    assert tokens_of(rank.outputs("next")) == tokens_of(rank.outputs())


def test_code_in_a_models_folder_never_runs(tmp_path):
    def amend(name, **fields):
        (tmp_path / name).write_text(json.dumps(json.loads((tmp_path / name).read_text()) | fields))

    tiny.write_model(tmp_path)
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    amend(
        "tokenizer_config.json",
        tokenizer_class="Theirs",
        auto_map={"AutoTokenizer": ["theirs.Theirs", None]},
    )
    with contextlib.suppress(ValueError):  # It may load without the code, or refuse.
        OneRank(tmp_path)
    amend("config.json", model_file="theirs.py")
    with pytest.raises(ValueError, match="custom module"):
        OneRank(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_load_follows_the_batch_and_the_queue(random_model):
    rank = OneRank(random_model, max_batch=1)
    rank.run(*[job(request=f"r{n}") for n in range(5)])
    busiest = max(rank.loads, key=lambda load: load.waiting)
    assert (busiest.running, busiest.waiting) == (4, 1)
    assert busiest.cache_use > 0
    assert rank.loads[-1] == Load(0, 0, 0)
