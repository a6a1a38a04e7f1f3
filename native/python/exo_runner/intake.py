"""Prepares jobs beside the loop, so that no stream waits for a grammar, a text or an image."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from .frontend import chat, images
from .protocol import jobs
from .protocol.messages import Cancel, Job, Output, Prompt
from .scheduler.fair_queue import FairQueue

# A job with less text than this, and no grammar or image, is prepared in a few milliseconds.
_QUICK_CHARACTERS = 1 << 15

_R = TypeVar("_R")
# Gives a job's first output, and unless that is also its last, what is to be scheduled.
Prepare = Callable[[Job], tuple[Output, _R | None]]


@dataclass(eq=False)
class _Entry(Generic[_R]):
    job: Job
    started: bool = False
    prepared: tuple[Output, _R | None] | None = None


class Intake(Generic[_R]):
    """One thread takes only quick jobs, so that those never wait for slow ones."""

    def __init__(self, prepare: Prepare[_R], wake: Callable[[], None]) -> None:
        self._prepare = prepare
        self._wake = wake
        self._changed = threading.Condition()
        self._queues: dict[bool, FairQueue[_Entry[_R]]] = {True: FairQueue(), False: FairQueue()}
        for queue in self._queues.values():
            threading.Thread(target=self._work, args=[queue], name="intake", daemon=True).start()

    def __len__(self) -> int:
        with self._changed:
            return sum(map(len, self._queues.values()))

    def add(self, job: Job) -> None:
        with self._changed:
            self._queues[_is_quick(job.prompt)].add(_Entry(job))
            self._changed.notify_all()

    def cancel(self, command: Job | Cancel) -> None:
        self._remove(lambda entry: jobs.supersedes(command, entry.job))

    def take(self) -> list[tuple[Output, _R | None]]:
        done = self._remove(lambda entry: entry.prepared is not None)
        return [entry.prepared for entry in done if entry.prepared]

    def _remove(self, matches: Callable[[_Entry[_R]], bool]) -> list[_Entry[_R]]:
        removed = []
        with self._changed:
            for queue in self._queues.values():
                for entry in list(filter(matches, queue)):
                    queue.remove(entry)
                    removed.append(entry)
        return removed

    def _work(self, queue: FairQueue[_Entry[_R]]) -> None:
        while True:
            self._prepare_next(queue)
            self._wake()

    def _prepare_next(self, queue: FairQueue[_Entry[_R]]) -> None:
        with self._changed:
            while not (entry := next((each for each in queue if not each.started), None)):
                self._changed.wait()
            entry.started = True
            queue.rotate(entry)
        try:
            entry.prepared = self._prepare(entry.job)
        except BaseException as error:  # A panic in a library's Rust is no Exception.
            entry.prepared = jobs.ending(entry.job, jobs.failure(error)), None


def _is_quick(prompt: Prompt) -> bool:
    if prompt.schema or prompt.tools or images.has_images(prompt):
        return False
    return len(chat.gist(prompt)) + sum(map(len, prompt.texts)) < _QUICK_CHARACTERS
