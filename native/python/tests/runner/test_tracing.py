import itertools

from rig import OneRank, job, tokens_of

from exo_runner import tracing
from exo_runner.distributed.timeline import Timeline, now_us
from exo_runner.plan import Plan
from exo_runner.protocol.messages import Phase


def spans_of(outputs):
    return [span for output in outputs if output.trace for span in output.trace.spans]


def test_only_the_job_that_asks_is_traced_and_its_answer_is_the_same(random_model):
    rank = OneRank(random_model)
    rank.run(job(request="traced", trace=True), job(request="plain"))
    traced, plain = rank.outputs("traced"), rank.outputs("plain")
    assert tokens_of(traced) == tokens_of(plain)
    assert spans_of(plain) == []

    spans = spans_of(traced)
    assert [span.category for span in spans[:3]] == [
        "intake/compute",
        "queue/wait",
        "prefill/compute",
    ]
    assert sum(span.name == "sample" for span in spans) == len(tokens_of(traced))
    for span, following in itertools.pairwise(spans):
        assert span.start_us + span.duration_us <= following.start_us <= traced[-1].trace.sent_us


def test_spans_go_out_with_tokens_even_when_some_are_guessed(alphabet_model):
    rank = OneRank(alphabet_model, speculation=True)
    outputs = rank.answer(job("abcdefghijklmnopqrstuvw", prefix="abcd", trace=True))
    assert outputs[-1].finish.accepted_tokens
    assert all(output.tokens for output in outputs if output.trace)
    assert "guess" in {span.name for span in spans_of(outputs)}
    assert outputs[-1].trace.spans[-1].name == "sample"


def test_a_long_job_stops_being_timed(random_model, monkeypatch):
    monkeypatch.setattr(tracing, "_MOST_SPANS", 10)
    outputs = OneRank(random_model).answer(job(trace=True))
    assert len(spans_of(outputs)) == 10
    assert outputs[-1].finish.reason == "length"


def test_clocks_are_compared_as_a_message_goes_round():
    # Each hop takes 100, rank 1's clock is 5,000 ahead, and rank 2's is 700 behind.
    assert tracing.clock_offsets([1000, 6100, 500], returned=1300) == [0, 5000, -700]


def test_the_laps_of_a_rank_whose_clock_is_an_hour_ahead_come_onto_rank_0s():
    hour, began = 3_600_000_000, now_us()

    class Ring:
        is_first = True

        def survey(self, own):
            lap = [[1], "layers", "decode/compute", began + hour, 5]
            return [own(), now_us() + hour if own is now_us else [lap]]

    _, (lap,) = tracing.collect(Timeline(), Ring())
    assert abs(lap.start_us - began) <= now_us() - began


def test_a_plan_says_what_to_trace():
    plan = Plan(Phase.DECODING, traced=[1])
    assert Plan.from_json(plan.to_json()) == plan
