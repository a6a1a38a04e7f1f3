"""Job helpers that all kinds of model share."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

from .errors import RejectedError, TooLongError
from .messages import Cancel, Finish, Job, Output

# An error may quote the whole prompt, and has to fit in a frame.
_MAX_ERROR_CHARACTERS = 1000

# Long work on a job calls this between its parts. It raises if the job has been cancelled.
Checkpoint = Callable[[], None]


@dataclass(eq=False)
class Task:
    """A job for a model that keeps no KV: embeddings, scores, a transcript or images."""

    job: Job
    # Each item takes one step of work. The last has the finish.
    steps: Generator[Output, None, None]
    cancelled: bool = False


def supersedes(command: Job | Cancel, job: Job) -> bool:
    """A new attempt ends the earlier ones, just as a cancellation does."""
    return job.request == command.request and job.attempt <= command.attempt


def ending(job: Job, finish: Finish) -> Output:
    """The last output of a job that has added no token."""
    return Output(job.request, job.attempt, len(job.replay), finish=finish)


def failure(error: BaseException) -> Finish:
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
