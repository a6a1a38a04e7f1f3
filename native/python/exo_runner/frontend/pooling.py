"""What embedding and reranking share: tokenizing a client's text, and working in short steps."""

from collections.abc import Callable, Generator, Iterator, Sized
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from exo_runner.protocol import jobs
from exo_runner.protocol.errors import RejectedError, TooLongError
from exo_runner.protocol.jobs import Task
from exo_runner.protocol.messages import Finish, Job, Output, Prefill
from exo_runner.protocol.pooling import Floats, PoolingEngine

from .control_tokens import ControlTokens
from .tokenizing import MAX_CHARACTERS_PER_TOKEN, tokenize

# A step takes one text, or several up to this many tokens. That bounds memory and latency.
_STEP_TOKENS = 256

_Input = TypeVar("_Input", bound=Sized)


@dataclass(frozen=True)
class Tokens:
    """Of a huge text, only the part that could be kept is ever tokenized."""

    ids: list[int]
    keep_end: bool
    # How many the whole text has. That is an estimate, unless `ids` has them all.
    count: int
    whole: bool

    def cut(self, length: int) -> list[int]:
        return self.ids[max(len(self.ids) - length, 0) :] if self.keep_end else self.ids[:length]

    def at_most(self, length: int) -> "Tokens":
        """Zero is no limit."""
        if not length or (len(self.ids) < length and not self.whole):
            return self
        kept = self.cut(length)
        return Tokens(kept, self.keep_end, len(kept), whole=True)


class TextTokenizer:
    """Any thread may use it."""

    def __init__(self, engine: PoolingEngine, markup: str = "") -> None:
        self._engine = engine
        self._added = engine.tokenizer.added_tokens_decoder
        self.control_tokens = ControlTokens(engine.tokenizer, markup)
        bare, framed = (engine.tokenizer.encode("a", add_special_tokens=b) for b in (False, True))
        before = framed.index(bare[0])
        # The special tokens around a single text.
        self.opening: list[int] = framed[:before]
        self.closing: list[int] = framed[before + len(bare) :]

    def tokens(self, text: str, field: str, *, keep_end: bool) -> Tokens:
        """A control token that the text spells stays text."""
        most = MAX_CHARACTERS_PER_TOKEN * self._engine.context_length
        part = text[-most:] if keep_end else text[:most]
        ids = tokenize(part, self._engine.tokenizer, field, add_special_tokens=False)
        added = [self._added[token].content.lower() for token in set(ids) & self._added.keys()]
        if added and any(map(part.lower().__contains__, added)):
            ids = self.of_escaped(self.control_tokens.escape(part), field)
        count = len(ids) * len(text) // max(len(part), 1)
        return Tokens(ids, keep_end, count, whole=len(part) == len(text))

    def of_escaped(self, text: str, field: str) -> list[int]:
        return tokenize(text, self.control_tokens, field, add_special_tokens=False)

    def checked(self, tokens: list[int], field: str) -> list[int]:
        if not tokens or max(tokens) >= self._engine.vocabulary_size:
            raise RejectedError(field, "has no token, or one that the model does not know")
        return tokens


def token_limit(engine: PoolingEngine, job: Job) -> int:
    return min(job.prompt.pooling.max_tokens or engine.context_length, engine.context_length)


def too_long(field: str, count: int, limit: int, *, exact: bool, beside: str = "") -> TooLongError:
    size = f"{'' if exact else 'about '}{count} tokens{beside}"
    return TooLongError(field, f"has {size}, and the model's context is {limit}", count, limit)


def no_room(added: int) -> RejectedError:
    message = f"leaves no room for text beside the {added} tokens that the model adds"
    return RejectedError("truncate_prompt_tokens", message)


def task_of(
    job: Job,
    inputs: list[_Input],
    compute: Callable[[list[_Input]], Floats],
    finish: Callable[[Floats, int], Finish],
) -> tuple[Output, Task]:
    """`finish` gets a row for each input, and the count of their tokens."""
    total = sum(map(len, inputs))

    def progress(done: int) -> Output:
        return Output(job.request, job.attempt, 0, prefill=Prefill(done, total))

    def steps() -> Generator[Output, None, None]:
        rows, done = [], 0
        for batch in _batches(inputs):
            rows.append(compute(batch))
            if not np.isfinite(rows[-1]).all():
                error = FloatingPointError("the model's output is not a number")
                yield jobs.ending(job, jobs.failure(error))
                return
            if (done := done + sum(map(len, batch))) < total:
                yield progress(done)
        yield jobs.ending(job, finish(np.concatenate(rows), total))

    return progress(0), Task(job, steps())


def _batches(inputs: list[_Input]) -> Iterator[list[_Input]]:
    batch: list[_Input] = []
    for each in inputs:
        if batch and sum(map(len, batch)) + len(each) > _STEP_TOKENS:
            yield batch
            batch = []
        batch.append(each)
    yield batch
