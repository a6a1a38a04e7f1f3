"""One job for an embedding model, from its texts to their vectors."""

import threading
from collections.abc import Generator, Iterator

import numpy as np

from exo_runner.protocol import jobs
from exo_runner.protocol.engine import EmbeddingEngine
from exo_runner.protocol.errors import RejectedError, TooLongError
from exo_runner.protocol.jobs import Task
from exo_runner.protocol.messages import Finish, Job, Output, Prefill

from .tokenizing import MAX_CHARACTERS_PER_TOKEN, tokenize

# A step takes one text, or several up to this many tokens. That bounds memory and latency.
_STEP_TOKENS = 256
# Truncation is a setting of the tokenizer, which all threads share.
_tokenizing = threading.Lock()


def prepare(engine: EmbeddingEngine, job: Job, checkpoint: jobs.Checkpoint) -> tuple[Output, Task]:
    """Raises RejectedError."""
    prompt = job.prompt
    if prompt.task != "embed":
        raise RejectedError("model", "this model makes embeddings, and cannot generate text")
    if not prompt.texts:
        raise RejectedError("input", "there is no text to embed")
    texts = []
    for text in prompt.texts:
        checkpoint()
        texts.append(_tokens(engine, text, truncate=prompt.truncate))
    return _progress(job, 0, sum(map(len, texts))), Task(job, _steps(engine, job, texts))


def _steps(
    engine: EmbeddingEngine, job: Job, texts: list[list[int]]
) -> Generator[Output, None, None]:
    vectors: list[bytes] = []
    done, total = 0, sum(map(len, texts))
    for batch in _batches(texts):
        found = engine.embed(batch)
        if not np.isfinite(found).all():
            error = FloatingPointError("the model's output is not a number")
            yield jobs.ending(job, jobs.failure(error))
            return
        vectors += [vector.astype("<f4").tobytes() for vector in found]
        if (done := done + sum(map(len, batch))) < total:
            yield _progress(job, done, total)
    yield jobs.ending(job, Finish("stop", prompt_tokens=total, embeddings=vectors))


def _batches(texts: list[list[int]]) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for text in texts:
        if batch and sum(map(len, batch)) + len(text) > _STEP_TOKENS:
            yield batch
            batch = []
        batch.append(text)
    yield batch


def _progress(job: Job, done: int, total: int) -> Output:
    return Output(job.request, job.attempt, 0, prefill=Prefill(done, total))


def _tokens(engine: EmbeddingEngine, text: str, *, truncate: bool) -> list[int]:
    """Of a huge text, only the beginning is ever tokenized."""
    text, longest = text.strip(), engine.context_length
    part = text[: MAX_CHARACTERS_PER_TOKEN * longest]
    whole = len(part) == len(text)
    with _tokenizing:
        tokens = tokenize(
            part.lower() if engine.lower_case else part,
            engine.tokenizer,
            "input",
            truncation=truncate,
            max_length=longest if truncate else None,
        )
    if not truncate and (len(tokens) > longest or not whole):
        count = len(tokens) if whole else len(tokens) * len(text) // len(part)
        size = f"{'' if whole else 'about '}{count} tokens"
        message = f"a text has {size}, and the model's context is {longest}"
        raise TooLongError("input", message, count, longest)
    if not tokens or max(tokens) >= engine.vocabulary_size:
        raise RejectedError("input", "a text has no token, or one that the model does not know")
    return tokens
