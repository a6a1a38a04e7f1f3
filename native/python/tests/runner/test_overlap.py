"""Steps overlap, the host waits once for each, and neither changes an answer."""

import threading
from collections import Counter

import mlx.core as mx
import numpy as np
import pytest
import tiny
from rig import OneRank, job, overlapping, tokens_of

from exo_runner.distributed.channel import Channel
from exo_runner.protocol.messages import Cancel
from exo_runner.protocol.ranks import PENDING, AllGatherPart

pytestmark = pytest.mark.usefixtures("steady_chunks")

WILD = {"temperature": 1.5, "top_p": 0.9, "repetition_penalty": 1.3, "frequency_penalty": 0.5}
DIGITS = '{"type": "array", "items": {"type": "integer"}, "minItems": 9}'


def submitted(rank):
    """From now on: each step, with how many were in flight before it."""
    steps, executor = [], rank.loop.executor
    submit = executor.submit
    executor.submit = lambda b: steps.append((b.step, len(executor._in_flight))) or submit(b)
    return steps


@pytest.mark.parametrize("cuts", [[], [2], [1, 3]], ids=["whole", "two stages", "three stages"])
@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3_5", "deepseek_v3"])
def test_overlapping_steps_give_what_each_job_gets_alone(family, cuts, tmp_path):
    folder = tiny.write_model(tmp_path, family)
    jobs = [
        job("x" * 30 * n, request=f"r{n}", seed=n, max_tokens=12 + 2 * n, sampling=WILD)
        for n in range(5)
    ]
    jobs += [job(request="schema", schema=DIGITS), job(request="stop", stop=list("abcdefghijkl"))]
    plain = OneRank(folder)
    alone = [tokens_of(plain.answer(each)) for each in jobs]

    with overlapping(folder, cuts, max_batch=3, prefix_cache=True) as rank:
        steps = submitted(rank)
        rank.run(*jobs)
        assert [tokens_of(rank.outputs(each.request)) for each in jobs] == alone
    assert max(before for step, before in steps if step.samples) == len(cuts) + 1
    assert any([PENDING] in step.tokens for step, _ in steps)


@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_a_job_that_is_cancelled_with_a_step_in_flight_leaves_a_true_cache(family, tmp_path):
    folder, each = tiny.write_model(tmp_path, family), job("x" * 60, sampling=WILD)
    whole = tokens_of(OneRank(folder).answer(each))
    rank = OneRank(folder, run_ahead=True, prefix_cache=True)
    rank.run(each, until=lambda: len(tokens_of(rank.outputs())) == 9)
    rank.run(Cancel("r", 1))
    outputs = rank.answer(job("x" * 60, sampling=WILD, attempt=2, replay=whole[:12]))
    assert tokens_of(outputs) == whole[12:]
    assert outputs[-1].finish.cached_tokens


@pytest.fixture
def waits(monkeypatch):
    """By thread: how often it has waited for the device, and how many numbers it has copied."""
    counts, copied, evaluated = Counter(), Counter(), {}

    def waiting(function):
        def call(*arrays):
            counts[threading.get_ident()] += 1
            evaluated.update({id(each): each for each in arrays})
            return function(*arrays)

        return call

    def reading(function):
        def call(array, *args, **kwargs):
            if isinstance(array, mx.array):
                counts[threading.get_ident()] += id(array) not in evaluated
                copied[threading.get_ident()] += array.size
            return function(array, *args, **kwargs)

        return call

    for name in ("eval", "synchronize"):
        monkeypatch.setattr(mx, name, waiting(getattr(mx, name)))
    readers = ["item", "tolist", "__bool__", "__int__", "__float__"]
    for owner, name in [(np, "array"), (np, "asarray"), *((mx.array, each) for each in readers)]:
        monkeypatch.setattr(owner, name, reading(getattr(owner, name)))
    return counts, copied


@pytest.mark.parametrize("cuts", [[], [2]], ids=["whole", "two stages"])
@pytest.mark.parametrize("clients", [1, 6])
def test_each_rank_waits_for_its_device_once_in_a_decode_step(clients, cuts, tmp_path, waits):
    counts, copied = waits
    jobs = [job(request=f"r{n}", max_tokens=99, sampling=WILD) for n in range(clients)]
    with overlapping(tiny.write_model(tmp_path), cuts) as rank:
        rank.run(*jobs, until=lambda: len(tokens_of(rank.outputs(jobs[-1].request))) > 5)
        in_flight, steps = len(rank.loop.executor._in_flight), submitted(rank)
        counts.clear()
        copied.clear()
        rank.run(until=lambda: len(steps) >= 40)
        seen = counts.copy()
    assert len(seen) == len(cuts) + 1
    assert seen.pop(threading.get_ident()) == len(steps)
    assert all(count <= len(steps) + in_flight for count in seen.values())
    if not cuts:
        assert copied[threading.get_ident()] == len(steps) * clients  # Tokens, and no logits.


def test_a_token_takes_one_frame_on_each_hop(tmp_path, monkeypatch):
    sent, send = [], Channel.send
    with overlapping(tiny.write_model(tmp_path), [1, 3], prefix_cache=True) as rank:
        monkeypatch.setattr(Channel, "send", lambda c, f: sent.append((c.rank, f)) or send(c, f))
        tokens = tokens_of(rank.answer(job(max_tokens=50)))
    one_chunk_and_the_end = 2
    senders = [sender for sender, frame in sent if not isinstance(frame, AllGatherPart)]
    assert Counter(senders) == dict.fromkeys(range(3), len(tokens) + one_chunk_and_the_end)
