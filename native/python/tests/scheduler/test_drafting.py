"""Speculation drafts as far as it pays."""

import random

import pytest
from fakes import STEP_SECONDS, Instance, Request

from exo_runner.scheduler.speculation import Speculation


def speedup(text, verify_cost, clients=1, **can):
    """Over plain decoding of the second half of a text."""
    half = len(text) // 2

    def model(tokens):
        return text[len(tokens) % len(text)]

    instance = Instance(model=model, **can)
    instance.verify_cost = verify_cost
    instance.scheduler.plugins.append(Speculation(None, lambda: instance.now, trimmable=True))
    request = instance.add(
        *(Request(f"r{n}", text[:half], half, model=model) for n in range(clients))
    )
    instance.run(until=lambda: request.answer)
    began = instance.now
    instance.run()
    assert request.answer == text[half:]
    return half * STEP_SECONDS / (instance.now - began)


@pytest.mark.parametrize(("clients", "asynchronous"), [(1, False), (1, True), (4, False)])
def test_it_drafts_far_on_an_edited_copy(clients, asynchronous):
    original = random.Random(1).choices(range(500), k=1000)
    edited = [0 if place % 100 == 50 else token for place, token in enumerate(original)]
    assert speedup(original + edited, 0.25, clients, asynchronous=asynchronous) > 2.5


def test_it_backs_off_where_drafts_are_wrong_or_costly():
    rng = random.Random(1)
    assert speedup(rng.choices(range(8), k=2000), verify_cost=0.25) > 0.98
    assert speedup(rng.choices(range(500), k=1000) * 2, verify_cost=1.5) > 0.9
