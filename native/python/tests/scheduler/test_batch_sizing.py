"""The batch grows while rows add throughput, and then keeps its size."""

import itertools
import random

import pytest
from fakes import Instance, Request

from exo_runner.protocol.kv import Drop
from exo_runner.scheduler.batch_sizing import BatchSizer
from exo_runner.scheduler.limits import MAX_POSITIONS
from exo_runner.scheduler.speculation import Speculation


def sizes(sizer, seconds, steps, wanted=1000):
    """The rows of each step, if a step of some rows takes `seconds(rows)`."""
    taken = []
    for _ in range(steps):
        taken.append(rows := min(sizer.size, wanted))
        sizer.observe(rows, wanted, rows, seconds(rows))
    return taken


def roofline(read, ridge):
    """Up to the ridge, a step takes as long as reading the weights."""
    return lambda rows: read * max(rows / ridge, 1)


@pytest.mark.parametrize(
    ("seconds", "settled"),
    [
        (roofline(0.02, 3), 8),
        (roofline(0.02, 32), 32),
        (roofline(0.02, 1000), 128),
        (lambda rows: 0.2 + rows / 128, 32),  # 64 rows would gain, but take too long.
        (roofline(2, 1000), 8),
    ],
)
def test_it_settles_where_compute_or_time_bounds_a_step(seconds, settled):
    sizer = BatchSizer(8, 128)
    sizes(sizer, seconds, 100)
    assert sizer.settled == settled
    later = sizes(sizer, seconds, 10_000)
    assert min(later) == sizer.settled == settled
    assert later.count(settled) > 0.99 * len(later)


def test_it_grows_only_as_far_as_it_has_tried():
    sizer = BatchSizer(8, 128)
    for wanted, settled in [(8, 8), (9, 16), (20, 24), (3, 24), (100, 96)]:
        sizes(sizer, roofline(0.02, 1000), 100, wanted)
        assert sizer.settled == settled


def test_it_shrinks_when_steps_grow_slow_and_recovers_afterwards():
    sizer = BatchSizer(8, 128)
    sizes(sizer, roofline(0.02, 1000), 100)
    assert sizes(sizer, lambda rows: 0.1 + rows / 40, 100)[-1] == 16
    assert sizes(sizer, roofline(0.02, 1000), 3000)[-1] == 128


@pytest.mark.parametrize("seed", range(30))
def test_noise_and_stalls_do_not_make_it_flap(seed):
    rng = random.Random(seed)
    ridge = rng.choice([2, 16, 40, 500])
    exact, sizer, settled = roofline(rng.uniform(0.005, 0.05), ridge), BatchSizer(8, 128), []

    def noisy(rows):
        return exact(rows) * rng.uniform(0.9, 1.1) + 2 * (rng.random() < 0.02)

    for _ in range(1000):
        assert all(8 <= rows <= 128 for rows in sizes(sizer, noisy, 10))
        settled.append(sizer.settled)
    assert settled == sorted(settled)
    assert settled[-1] >= min(ridge, 128)


def crowd(instance, count, limit=60):
    return [instance.add(Request(f"r{n}", [n % 200], limit)) for n in range(count)]


def most_rows(instance):
    return max(len(step.sequences) for step in instance.steps)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("stages", [1, 2])
def test_a_crowd_fills_larger_batches_and_gets_the_same_answers(stages, asynchronous):
    instance = Instance(stages, max_batch=0, asynchronous=asynchronous)
    requests = crowd(instance, 64 * stages)
    instance.run()
    assert most_rows(instance) == 64
    assert all(each.answer == each.expected for each in requests)


@pytest.mark.parametrize("max_batch", [1, 4, 8, 20])
def test_the_operators_size_holds(max_batch):
    instance = Instance(max_batch=max_batch)
    crowd(instance, 40, limit=30)
    instance.run()
    assert most_rows(instance) == max_batch


def test_memory_bounds_the_batch():
    instance = Instance(max_batch=0)
    instance.allow(20 * 300)
    requests = crowd(instance, 64)
    instance.run()
    assert 8 < most_rows(instance) <= 23
    assert all(each.answer == each.expected for each in requests)


def test_a_batch_that_shrinks_preempts_nobody():
    instance = Instance(max_batch=0)
    requests = crowd(instance, 64, limit=100)
    instance.run(until=lambda: instance.steps and most_rows(instance) == 64)
    instance.row_seconds = 0.1
    instance.run()
    rows = [len(step.sequences) for step in instance.steps]
    assert set(rows[-200:-100]) == {8}
    operations = itertools.chain.from_iterable(step.operations for step in instance.steps)
    assert sum(isinstance(each, Drop) for each in operations) == len(requests)


def test_a_large_batch_verifies_fewer_drafts():
    def cycle(tokens):
        return (tokens[-1] + 1) % 20

    instance = Instance(max_batch=64, model=cycle)
    instance.verify_cost = 0
    instance.scheduler.plugins.append(Speculation(None, lambda: instance.now, trimmable=True))
    for n in range(64):
        instance.add(Request(f"r{n}", [*range(20)] * 2, 300, model=cycle))
    instance.run()
    assert max(len(step.sequences) * step.samples for step in instance.steps) == MAX_POSITIONS
