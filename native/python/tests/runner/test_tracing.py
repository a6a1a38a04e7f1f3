import itertools

from rig import OneRank, job, tokens_of

from exo_runner.distributed.timeline import Clocks
from exo_runner.protocol import trace
from exo_runner.protocol.ranks import RankOutput
from exo_runner.protocol.trace import Interval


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


def test_spans_go_out_with_tokens_even_when_some_are_drafted(alphabet_model):
    rank = OneRank(alphabet_model, speculation=True)
    outputs = rank.answer(job("abcdefghijklmnopqrstuvw", prefix="abcd", trace=True))
    assert outputs[-1].finish.accepted_tokens
    assert all(output.tokens for output in outputs if output.trace)
    assert "draft" in {span.name for span in spans_of(outputs)}
    assert outputs[-1].trace.spans[-1].name == "sample"


def test_a_long_job_stops_being_timed(random_model, monkeypatch):
    monkeypatch.setattr(trace, "_MAX_SPANS", 10)
    outputs = OneRank(random_model).answer(job(trace=True))
    assert len(spans_of(outputs)) == 10
    assert outputs[-1].finish.reason == "length"


def test_the_times_of_ranks_whose_clocks_differ_come_onto_rank_0s():
    def output(arrived, sent):
        return RankOutput(arrived, sent, 0, [], [])

    # Rank 1's clock is 5,000 ahead, and rank 2's is 700 behind. Each hop takes 100, or once more.
    clocks = Clocks()
    clocks.observe([output(0, 1000), output(6100, 6150), output(550, 570)], returned_us=1370)
    clocks.observe([output(0, 2000), output(7900, 7900), output(2300, 2300)], returned_us=3100)
    for rank, read in [(1, 6000), (2, 300)]:
        [moved] = clocks.by_rank_0(rank, [Interval([1], "layers", "decode/compute", read, 5)])
        assert moved.start_us == 1000
