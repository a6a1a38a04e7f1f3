"""What holds for a job whichever kind of model it goes to."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from .messages import Cancel, Finish, Job, Output, RejectedError, TooLongError

MAX_WAITING = 1024

# An error may quote the whole prompt, and has to fit in a frame.
_MAX_ERROR_CHARACTERS = 1000
# Every stream waits while prompts are tokenized, images sized and grammars compiled.
_INTAKE_SECONDS = 0.3

_T = TypeVar("_T")


def while_time_remains(work: Iterable[_T]) -> Iterator[_T]:
    """Yields at least one item, and leaves the rest of a costly burst for the next step."""
    began = time.monotonic()
    for item in work:
        yield item
        if time.monotonic() - began >= _INTAKE_SECONDS:
            return


def supersedes(order: Job | Cancel, job: Job) -> bool:
    """A new attempt ends the earlier ones, just as a cancellation does."""
    return job.request == order.request and job.attempt <= order.attempt


def ending(job: Job, finish: Finish) -> Output:
    """The last output of a job that has added no token."""
    return Output(job.request, job.attempt, len(job.replay), finish=finish)


def overloaded() -> Finish:
    message = f"{MAX_WAITING} requests are waiting for this instance"
    return Finish("error", error=message, overloaded=True)


def failure(error: Exception) -> Finish:
    """The ending for an exception that concerns one job alone."""
    message = str(error)[:_MAX_ERROR_CHARACTERS]
    if isinstance(error, TooLongError):
        return Finish(
            "rejected",
            error=message,
            field=error.field,
            too_long=True,
            prompt_tokens=error.tokens,
            context_length=error.context_length,
        )
    if isinstance(error, RejectedError):
        return Finish("rejected", error=message, field=error.field)
    return Finish("error", error=f"{type(error).__name__}: {message}")
