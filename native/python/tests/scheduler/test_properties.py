"""What holds for any mix of arrivals, cancellations and budgets. Seeds pick the instance too."""

import random
from collections import Counter

import pytest
from fakes import VOCABULARY, Instance, Request

from exo_runner.protocol.engine import SLACK
from exo_runner.protocol.kv import Drop, Restore
from exo_runner.protocol.messages import Load, Phase
from exo_runner.protocol.ranks import PENDING
from exo_runner.scheduler.speculation import Speculation

SEEDS = range(60)


def random_instance(rng):
    instance = Instance(
        stages=rng.choice([1, 1, 2, 3]),
        max_batch=rng.choice([0, 1, 2, 8]),
        prefix_cache=rng.random() < 0.8,
        trimmable=rng.random() < 0.6,
        asynchronous=rng.random() < 0.5,
    )

    def some_right_drafts(sequence):
        request = sequence.request
        right = request.expected[len(request.answer) :][: min(rng.randrange(5), request.max_drafts)]
        return [token + (rng.random() < 0.2) for token in right]

    if rng.random() < 0.5:
        plugin = Speculation(None, lambda: instance.now, trimmable=instance.ranks.trimmable)
        plugin.propose = lambda sequences: list(map(some_right_drafts, sequences))
        plugin.needs_last_tokens = lambda _: rng.random() < 0.5
        instance.scheduler.plugins.append(plugin)
    return instance


def story(seed):
    """Returns the instance at rest, its requests, and how many outputs each cancelled one had."""
    rng = random.Random(seed)
    instance, requests, cancelled = random_instance(rng), [], {}
    beginnings = [rng.choices(range(VOCABULARY), k=rng.choice([1, 50, 400])) for _ in range(3)]
    for number in range(40):
        earlier = [each.tokens for each in requests[-3:]]
        prompt = rng.choice(beginnings + earlier) + rng.choices(range(9), k=rng.randrange(40))
        who = {"caller": rng.choice("ab"), "group": rng.choice(["", "g"])}
        who["scores"] = number % 13 == 5
        requests.append(
            instance.add(Request(f"r{number}", prompt, rng.randrange(1, 40), ends=True, **who))
        )
        if rng.random() < 0.15:
            instance.allow(rng.choice([SLACK + 150, 1200, 3000, 20_000]))
        for _ in range(rng.choice([0, 0, 3, 20])):
            instance.step()
        if rng.random() < 0.25:
            instance.cancel(victim := rng.choice(requests[-5:]))
            cancelled.setdefault(victim, len(instance.outputs_of(victim)))
    instance.run()
    return instance, requests, cancelled


@pytest.fixture(scope="module")
def stories():
    return {}


@pytest.fixture(params=SEEDS)
def told(request, stories):
    """The fake executor holds every step to the budgets for memory and rows."""
    if request.param not in stories:
        stories[request.param] = story(request.param)
    return stories[request.param]


def test_every_sequence_ends_once_with_the_answer_that_it_would_have_alone(told):
    instance, requests, cancelled = told
    for request in requests:
        outputs = instance.outputs_of(request)
        assert [o.position for o in outputs if o.tokens] == list(range(len(request.answer)))
        assert request.answer == request.expected[: len(request.answer)]
        assert not any(output.finish for output in outputs[:-1])
        if request not in cancelled:
            assert request.answer == request.expected or outputs[-1].finish.reason == "length"
            assert outputs[-1].finish


def test_a_cancelled_sequence_falls_silent_and_everything_is_freed(told):
    instance, _, cancelled = told
    assert {each: len(instance.outputs_of(each)) for each in cancelled} == cancelled
    assert instance.scheduler.load() == Load(0, 0, 0)
    assert instance.steps[-1].phase == Phase.IDLE
    assert instance.ranks.caches == instance.ranks.marks == {}
    instance.allow(0)
    instance.run()
    assert instance.ranks.tokens_held() == 0


def test_the_random_workloads_take_the_rare_paths():
    seen = Counter()
    for instance, requests, _ in map(story, SEEDS[:10]):
        operations = [each for step in instance.steps for each in step.operations]
        drops = Counter(each.sequence for each in operations if isinstance(each, Drop))
        finishes = [output.finish for output in instance.outputs if output.finish]
        seen["preempted"] += max(drops.values()) > 1
        seen["restored"] += any(isinstance(each, Restore) for each in operations)
        seen["ran ahead"] += any([PENDING] in step.tokens for step in instance.steps)
        seen["drafted in a batch"] += any(s.samples > 1 < len(s.tokens) for s in instance.steps)
        seen["outgrew"] += any(finish.reason == "length" for finish in finishes)
        seen["stopped early"] += any(each.ended and each.tokens_left for each in requests)
    assert all(seen.values()), seen


@pytest.mark.parametrize("seed", SEEDS[:30])
def test_nothing_starves_while_others_arrive_without_end(seed):
    rng = random.Random(seed)
    instance = random_instance(rng)
    instance.allow(rng.choice([1500, 4000, 10**6]))

    def arrive(name, length, limit):
        who = {"caller": rng.choice("abc"), "group": rng.choice(["", "g"])}
        prompt = rng.choices(range(VOCABULARY), k=length)
        return instance.add(Request(name, prompt, limit, **who))

    def keep_busy():
        while len(instance.scheduler.waiting) < 4:
            arrive(f"other{rng.random()}", rng.randrange(1, 30), rng.randrange(1, 10))
            instance.step()
        instance.step()

    for _ in range(20):
        keep_busy()
    victims = [arrive(f"long{n}", 700, 40) for n in range(2)]
    instance.run(until=lambda: keep_busy() or all(v.ended for v in victims) or instance.now > 300)
    assert [victim.answer for victim in victims] == [victim.expected for victim in victims]
