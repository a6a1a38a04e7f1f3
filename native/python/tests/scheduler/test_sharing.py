"""How steps are shared between callers, and between the stages of a pipeline."""

import pytest
from fakes import STEP_SECONDS, Instance, Request, capabilities

from exo_runner.protocol.engine import SLACK
from exo_runner.protocol.kv import Drop
from exo_runner.scheduler.memory import Memory
from exo_runner.scheduler.prefix_cache import SHORTEST


def streams(count, limit=400, **who):
    return [Request(f"{who}{n}", [n + 1] * 40, limit, **who) for n in range(count)]


def saturated(instance, requests):
    instance.add(*requests)
    instance.run(until=lambda: sum(len(each.answer) for each in requests) > 20 * len(requests))
    return requests


@pytest.mark.parametrize(
    ("count", "hog", "other"),
    [
        (8, {"group": "n=8"}, {}),
        (8, {}, {}),
        (24, {}, {}),
        (16, {"group": "n=16"}, {}),
        (200, {"caller": "ann"}, {"caller": "bo"}),
    ],
    ids=[
        "choices",
        "connections",
        "more connections than rows",
        "more choices than rows",
        "more than may run",
    ],
)
@pytest.mark.parametrize("padded", [False, True])
def test_a_newcomer_has_its_first_token_within_a_few_steps(count, hog, other, padded):
    instance = Instance(padded=padded)
    instance.add(*streams(count, **hog))
    instance.run(until=lambda: instance.now > 15)
    newcomer, before = instance.add(Request("new", [7] * 9, 5, **other)), len(instance.steps)
    instance.run(until=lambda: newcomer.answer)
    assert len(instance.steps) - before <= 3


def test_callers_get_equal_shares_and_those_left_out_keep_their_kv():
    instance, ann, bo = Instance(), streams(20, caller="ann"), streams(5, caller="bo")
    saturated(instance, ann + bo)
    before = [sum(len(each.answer) for each in caller) for caller in (ann, bo)]
    for _ in range(100):
        instance.step()
    after = [sum(len(each.answer) for each in caller) for caller in (ann, bo)]
    assert [now - then for now, then in zip(after, before, strict=True)] == [400, 400]
    assert not any(isinstance(op, Drop) for step in instance.steps for op in step.operations)


def test_where_memory_is_short_the_caller_who_holds_most_gives_way_and_loses_no_token():
    instance = Instance()
    instance.allow(4 * (SLACK + 150))
    hog = saturated(instance, streams(4, 100, caller="ann"))
    other = instance.add(Request("other", [7] * 9, 20, caller="bo"))
    instance.run(until=lambda: other.ended)
    assert not any(each.ended for each in hog)
    instance.run()
    assert [each.answer for each in hog] == [each.expected for each in hog]


def test_equals_do_not_take_memory_from_each_other():
    instance = Instance()
    instance.allow(SLACK + 150)
    first, second = saturated(instance, streams(1, 100, caller="ann"))[0], streams(1, 9)[0]
    instance.add(second)
    instance.run(until=lambda: second.answer)
    assert first.ended


def test_a_callers_long_prompts_do_not_hold_up_anothers():
    instance = Instance()
    many = [Request(f"a{n}", [n] * 2000, 1, caller="ann") for n in range(6)]
    one = instance.add(*many, Request("b", [9] * 2500, 1, caller="bo"))
    instance.run(until=lambda: one.ended)
    assert not many[-2].ended


@pytest.mark.parametrize("stages", [2, 3, 4])
@pytest.mark.parametrize("trimmable", [True, False])
def test_n_stages_serve_many_clients_n_times_as_fast_in_steady_batches(stages, trimmable):
    instance = Instance(stages, trimmable=trimmable)
    requests = saturated(instance, streams(8 * stages))
    began, before, steps = instance.now, sum(len(r.answer) for r in requests), len(instance.steps)
    instance.run(until=lambda: instance.now > began + 3)
    rate = (sum(len(r.answer) for r in requests) - before) / (instance.now - began)
    assert rate == pytest.approx(stages * 8 / STEP_SECONDS, rel=0.02)
    assert len({tuple(step.sequences) for step in instance.steps[steps:]}) == stages


def test_the_stages_prefill_a_long_prompt_side_by_side():
    def seconds(stages):
        instance = Instance(stages)
        request = instance.add(Request("r", [1] * 20_000, 1))
        instance.run(until=lambda: request.ended)
        return instance.now

    assert seconds(1) / seconds(2) > 1.9


def test_the_tightest_rank_decides():
    memory = Memory([capabilities(per_token=1), capabilities(per_token=10)], lambda: 0)
    memory.allow([10_000, 5_000])
    assert memory.longest(below=10**6) == 500 - SLACK


@pytest.mark.parametrize("delay", range(3, 7))
def test_a_short_prompt_waits_only_for_the_chunk_in_flight(delay):
    instance = Instance()
    instance.add(Request("long", range(4000), 1))
    for _ in range(delay):
        instance.step()
    short, before = instance.add(Request("short", [7] * 100, 1)), len(instance.steps)
    instance.run(until=lambda: short.ended)
    assert [step.sequences for step in instance.steps[before:]] == [[1], [1]]


@pytest.mark.parametrize("stages", [2, 3, 4])
@pytest.mark.parametrize("delay", range(3, 8))
def test_a_short_prompt_overtakes_a_long_one_in_a_pipeline(stages, delay):
    instance = Instance(stages)
    long = instance.add(Request("long", range(20_000), 1))
    for _ in range(delay):
        instance.step()
    short, before = instance.add(Request("short", [7] * 20, 4)), len(instance.steps)
    instance.run(until=lambda: short.answer)
    assert len(instance.steps) - before <= stages + 4
    instance.run(until=lambda: short.ended)
    assert short.answer == short.expected
    assert not long.ended


@pytest.mark.parametrize("length", [100, 301, 420, 700])
def test_a_prompt_is_shared_while_it_is_being_answered(length):
    instance = Instance()
    first = instance.add(Request("first", range(length), 500))
    instance.run(until=lambda: first.answer)
    again, before = instance.add(Request("again", range(length), 1)), len(instance.steps)
    instance.run(until=lambda: again.ended)
    chunks = [step.tokens[0] for step in instance.steps[before:] if step.sequences == [1]]
    assert sum(map(len, chunks)) <= SHORTEST
