"""The runner's parts, put together inside the test's process."""

import itertools
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import mlx.core as mx
import tiny

from exo_runner import assembly
from exo_runner.engines.mlx import loading
from exo_runner.engines.mlx.warmup import warm_up
from exo_runner.frontend.language import Language, read_generation_config, read_tokenizer
from exo_runner.protocol.messages import Job, Message, Output, Prompt, Sampling, Shard, Start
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
    messages = [Message("user", content)]
    if prefix is not None:
        messages.append(Message("assistant", prefix))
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

    def __init__(self, folder: Path, **options):
        """The options are those of `Start`."""
        self.orders = deque()
        self.steps: list[list[Output]] = []
        self.loads = []
        self.needs = []
        self.counters = Counters()
        start = replace(start_order(folder), **options)
        model, config = loading.load(start, self.counters, tuned=False)
        own, draft = warm_up(model, 0, self.counters), None
        if start.draft_dir:
            draft, own = assembly.load_draft(start, self.counters, own, tuned=False)
        self.abilities = own
        self.language = Language(
            read_tokenizer(folder), config, 0, own.vocabulary_size, read_generation_config(folder)
        )
        stage = self._stage = Stage(model, None, self.counters, padded=own.padded)
        self.leader = assembly.new_leader(
            start, self, self.counters, stage, self.language, [own], draft
        )

    def run(self, *orders, until=lambda: False):
        """Step until the leader is idle, or the condition holds."""
        self.orders.extend(orders)
        try:
            while not until():
                self.leader.step()
        except _NothingToDoError:
            pass

    def cache_bytes(self):
        """What the arrays of all caches take."""

        def size(value):
            if isinstance(value, mx.array):
                return value.nbytes
            if isinstance(value, dict):
                return size(list(value.values()))
            if isinstance(value, list | tuple):
                return sum(map(size, value))
            return size(value.state) if hasattr(value, "state") else 0

        return size(vars(self._stage._caches))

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

    def report_need(self, need):
        self.needs.append(need)

    def report_load(self, load):
        self.loads.append(load)
