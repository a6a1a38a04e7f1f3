"""A scheduler between a fake front end and a fake executor, on a clock of its own.

The model's next token is a hash of all that is in a sequence's cache. So whatever the scheduler
gets wrong about a cache changes an answer.
"""

import zlib
from array import array
from collections import deque
from dataclasses import replace

from exo_runner.protocol import kv
from exo_runner.protocol.engine import UNLIMITED, Capabilities, Footprint, Result, Samples
from exo_runner.protocol.messages import Budget, Cancel, Command, Finish, Job, Output, Prompt
from exo_runner.protocol.ranks import PENDING
from exo_runner.protocol.sampling import SamplingParams
from exo_runner.scheduler.limits import Limits
from exo_runner.scheduler.scheduler import Scheduler

END, VOCABULARY = 0, 200
STEP_SECONDS, TOKEN_SECONDS = 0.05, 0.005


def next_token(tokens):
    return zlib.crc32(array("i", tokens).tobytes()) % VOCABULARY


def capabilities(*, trimmable=True, asynchronous=False, per_token=1, padded=False):
    footprint = Footprint(per_token, fixed=0 if trimmable else 100)
    return Capabilities(VOCABULARY, True, padded, trimmable, asynchronous, footprint, UNLIMITED)


class Request:
    def __init__(
        self, name, tokens, limit, *, ends=False, model=next_token, scores=False, **prompt
    ):
        """Unless it `ends`, it passes over the end token. It may want its prompt's `scores`."""
        self.scored, self._to_score = [], len(tokens) - 1 if scores else 0
        self.expected_scores = [model(tokens[: n + 1]) for n in range(self._to_score)]
        self.job = Job(name, 1, Prompt(**prompt))
        self.tokens, self.prompt_length = list(tokens), len(tokens)
        self.images, self.adapter, self.trace = [], None, None
        self.ended = False
        self._limit, self._ends = limit, ends
        self.expected = []
        while len(self.expected) < limit and not (ends and self.expected[-1:] == [END]):
            self.expected.append(model(self.tokens + self.expected))

    @property
    def answer(self):
        return self.tokens[self.prompt_length :]

    @property
    def tokens_left(self):
        return self._limit - len(self.answer)

    @property
    def max_drafts(self):
        return self.tokens_left - 1

    @property
    def unscored(self):
        return len(self.scored) if len(self.scored) < self._to_score else None

    def score(self, start, scores):
        assert start <= len(self.scored)
        self.scored[start : start + len(scores)] = scores

    def sampling(self, drafts):
        return [SamplingParams(draw=len(self.tokens) + n) for n in range(len(drafts) + 1)]

    def append(self, token, scores):
        assert not self.ended
        assert self.scored == self.expected_scores
        self.tokens.append(token)
        self.ended = not self.tokens_left or (self._ends and token == END)
        finish = Finish("stop", completion_tokens=len(self.answer)) if self.ended else None
        return Output(self.job.request, 1, len(self.answer) - 1, [token], finish=finish)

    def out_of_memory(self, longest):
        assert longest < len(self.tokens)
        return Output(self.job.request, 1, len(self.answer), finish=Finish("length"))


class Ranks:
    """Does to lists of tokens what an engine does to KV, and insists on what an engine needs."""

    def __init__(self, trimmable):
        self.trimmable = trimmable
        self.caches, self.spans, self.snapshots, self.marks = {}, {}, {}, {}

    def tokens_held(self):
        kept = [span for span in self.spans.values() if isinstance(span, list)]
        return sum(map(len, [*self.caches.values(), *kept]))

    def apply(self, operation):
        match operation:
            case kv.Drop(sequence):
                lent = [span for span in self.spans.values() if isinstance(span, kv.Lend)]
                assert all(span.sequence != sequence for span in lent)
                self.caches.pop(sequence, None)
                self.marks.pop(sequence, None)
            case kv.SaveState(sequence):
                self.marks[sequence] = len(self.caches[sequence])
            case kv.Rollback(sequence, tokens):
                length, mark = len(self.caches[sequence]) - tokens, self.marks.pop(sequence, None)
                assert self.trimmable or not tokens or length == mark
                del self.caches[sequence][length:]
            case kv.Lend(item):
                self.spans[item] = operation
            case kv.Keep(item):
                self.spans[item] = self._span(item)
            case kv.SaveSnapshot(item, sequence):
                self.snapshots[item] = self.caches[sequence].copy()
            case kv.Restore(sequence, spans, snapshot, length):
                assert sequence not in self.caches
                self.caches[sequence] = [t for item in spans for t in self._span(item)][:length]
                assert self.trimmable or self.snapshots[snapshot] == self.caches[sequence]
            case kv.Forget(item):
                assert self.spans.pop(item, None) or self.snapshots.pop(item)

    def _span(self, item):
        span = self.spans[item]
        if isinstance(span, list):
            return span
        assert span.end <= len(self.caches[span.sequence])
        return self.caches[span.sequence][span.start : span.end]


class Instance:
    """Runs the loop. The stages of a pipeline take time side by side, as real ones do."""

    def __init__(self, stages=1, max_batch=8, *, prefix_cache=True, model=next_token, **can):
        self.now, self.model, self.verify_cost = 0.0, model, 0.1
        self.row_seconds = 0.0
        ranks = [capabilities(**can)] * stages
        self.limits = Limits.of(ranks, max_batch, tensor=False)
        self.scheduler = Scheduler(ranks, self.limits, lambda: self.now, prefix_cache=prefix_cache)
        self.ranks = Ranks(ranks[0].trimmable)
        self.budget = UNLIMITED
        self.outputs, self.steps = [], []
        self._in_flight, self._free_at = deque(), [0.0] * stages

    def add(self, *requests):
        for request in requests:
            self.scheduler.add(request)
        return requests[-1]

    def cancel(self, request):
        self.scheduler.cancel(Cancel(request.job.request, 1))

    def allow(self, budget):
        self.budget = budget
        self.scheduler.handle(Command(budget=Budget([budget] * self.limits.stages)))

    def run(self, until=lambda: False):
        """Until the condition holds, or there is nothing left to do."""
        for _ in range(100_000):
            if until() or not self.step():
                return
        raise AssertionError("it never comes to rest")

    def step(self):
        while len(self._in_flight) < self.limits.in_flight and (batch := self.scheduler.schedule()):
            self._submit(batch)
        busy = bool(self._in_flight)
        if busy:
            batch, result, done_at = self._in_flight.popleft()
            self._sample(batch)
            seconds, self.now = done_at - self.now, max(self.now, done_at)
            self.scheduler.update(replace(result, seconds=seconds))
        else:
            self.now += 1
        self.outputs += self.scheduler.outbox
        self.scheduler.outbox.clear()
        return busy or bool(self.scheduler.running or self.scheduler.waiting)

    def outputs_of(self, request):
        return [each for each in self.outputs if each.request == request.job.request]

    def _sample(self, batch):
        """Each position's parameters have to be made when the tokens before it are known."""
        if lengths := vars(batch).pop("lengths", None):
            for params, length in zip(batch.sampling(), lengths, strict=True):
                assert params.draw in (0, length)

    def _submit(self, batch):
        step, pending = batch.step, {}
        assert len(step.sequences) <= (self.limits.max_batch if step.samples else 1)
        assert len({len(row) for row in step.tokens}) <= 1
        self.steps.append(step)
        if batch.runs_ahead:
            oldest, result, done_at = self._in_flight[0]
            self._sample(oldest)
            pending = dict(zip(oldest.step.sequences, result.samples.tokens, strict=True))
            self._free_at[0] = max(self._free_at[0], done_at)
        for operation in step.operations:
            self.ranks.apply(operation)
        assert self.ranks.tokens_held() <= self.budget

        tokens, batch.lengths = [], []
        for sequence, row in zip(step.sequences, step.tokens, strict=True):
            cache = self.ranks.caches.setdefault(sequence, [])
            cache += [pending[sequence]] if row == [PENDING] else row
            lengths = range(len(cache) - step.samples + 1, len(cache) + 1)
            tokens += [self.model(cache[:length]) for length in lengths]
            batch.lengths += lengths

        width = len(step.tokens[0]) if step.tokens else 0
        decode = STEP_SECONDS * (1 + self.verify_cost * (width - 1))
        decode += self.row_seconds * len(step.sequences)
        seconds = (decode if step.samples else TOKEN_SECONDS * width) / self.limits.stages
        done_at = self.now
        for stage, free_at in enumerate(self._free_at):
            done_at = self._free_at[stage] = max(done_at, free_at) + seconds
        samples = Samples(tokens, tokens, 0) if step.samples else None
        self._in_flight.append((batch, Result(samples, [[]], [[]], 0, seconds), done_at))
