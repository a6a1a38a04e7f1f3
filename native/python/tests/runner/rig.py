"""The runner's parts, put together inside the test's process."""

import itertools
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import tiny

from exo_runner import loading
from exo_runner.language import Language
from exo_runner.leader import Leader
from exo_runner.protocol import Job, Output, Prompt, Sampling, Shard, Start
from exo_runner.stage import Stage


@dataclass
class Counters:
    """A heartbeat without its thread."""

    phase: str = ""
    progress: int = 0
    layers_loaded: int = 0

    def advance(self):
        self.progress += 1


def start_order(folder, cuts=(), rank=0, ports=None, generation="g1"):
    bounds = itertools.pairwise([0, *cuts, tiny.LAYERS])
    shards = [
        Shard(first, end, "127.0.0.1", 0, ports[i] if ports else 0)
        for i, (first, end) in enumerate(bounds)
    ]
    return Start(str(folder), 0, generation, rank, shards, "float32", 1, 8, False)


def job(content="Hi", *, request="r", attempt=1, replay=(), prefix=None, sampling=None, **prompt):
    messages = [{"role": "user", "content": content}]
    if prefix is not None:
        messages.append({"role": "assistant", "content": prefix})
    settings = {"seed": 1, "max_tokens": 24, "sampling": Sampling(**sampling or {})} | prompt
    return Job(request, attempt, Prompt(messages, **settings), list(replay))


def tokens_of(outputs):
    return [token for output in outputs for token in output.tokens or []]


def text_of(outputs):
    return "".join(output.text or "" for output in outputs)


class _NothingToDoError(Exception):
    pass


class OneRank:
    """A leader with the whole model. This object plays its node."""

    def __init__(self, folder: Path, max_batch=8):
        self.orders = deque()
        self.steps: list[list[Output]] = []
        self.counters = Counters()
        model, config = loading.load(start_order(folder), self.counters, tuned=False)
        self.abilities = loading.warm_up(model, 0, self.counters)
        self.language = Language(folder, config, 0, self.abilities.vocabulary_size)
        stage = Stage(model, None, self.counters)
        self.leader = Leader(self, self.counters, stage, self.language, max_batch)

    def run(self, *orders, until=lambda: False):
        """Step until the leader is idle, or the condition holds."""
        self.orders.extend(orders)
        try:
            while not until():
                self.leader.step()
        except _NothingToDoError:
            pass

    def outputs(self, request="r"):
        return [output for step in self.steps for output in step if output.request == request]

    def answer(self, job):
        self.steps.clear()
        self.run(job)
        return self.outputs(job.request)

    def next_order(self):
        if not self.orders:
            raise _NothingToDoError
        return self.orders.popleft()

    def pending_orders(self):
        while self.orders:
            yield self.orders.popleft()

    def report_step(self, outputs):
        self.steps.append(outputs)
