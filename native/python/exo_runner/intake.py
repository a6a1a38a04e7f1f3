"""Prepares jobs beside the loop, so that no stream waits for a grammar, a text or an image."""

import enum
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from .frontend import answer, chat, images, infill
from .protocol import jobs
from .protocol.errors import CancelledError
from .protocol.jobs import Checkpoint
from .protocol.messages import Cancel, Job, Output, Prompt
from .scheduler.fair_queue import FairQueue

# A job with less text than this, and no grammar or image, is prepared in a few milliseconds.
_QUICK_CHARACTERS = 1 << 17
# So many bytes of a recording take about as long as a character.
_AUDIO_BYTES = 8
# The loop waits this long for such a job, which would otherwise miss a whole step.
_QUICK_SECONDS = 0.01
# The node's watchdog cannot see these threads, so the runner applies its limit to them.
_STUCK_SECONDS = 90.0

_R = TypeVar("_R")
# Returns a job's first output, and the work to schedule unless the job has already ended.
Prepare = Callable[[Job, Checkpoint], tuple[Output, _R | None]]


class _Kind(enum.Enum):
    QUICK = enum.auto()
    SLOW = enum.auto()
    IMAGES = enum.auto()


@dataclass(eq=False)
class _Entry(Generic[_R]):
    job: Job
    started: bool = False
    cancelled: bool = False
    prepared: tuple[Output, _R | None] | None = None


class Intake(Generic[_R]):
    """Each kind of job has a thread, so that none waits for a slower kind."""

    def __init__(self, prepare: Prepare[_R], wake: Callable[[], None]) -> None:
        self._prepare = prepare
        self._wake = wake
        self._changed = threading.Condition()
        self._queues: dict[_Kind, FairQueue[_Entry[_R]]] = {kind: FairQueue() for kind in _Kind}
        # When each busy thread last reached a checkpoint.
        self._seen_at: dict[_Kind, float] = {}
        self._expects_quick = False
        self._held = 0
        self._closed = False
        for kind in _Kind:
            threading.Thread(target=self._work, args=[kind], name="intake", daemon=True).start()

    def __len__(self) -> int:
        return self._held

    @property
    def busy(self) -> bool:
        """A thread that still works on a cancelled job counts as busy."""
        with self._changed:
            return bool(len(self) or self._seen_at)

    def add(self, job: Job) -> None:
        with self._changed:
            kind = _kind_of(job.prompt)
            self._queues[kind].add(_Entry(job))
            self._held += 1
            self._expects_quick |= kind == _Kind.QUICK
            self._changed.notify_all()

    def cancel(self, command: Job | Cancel) -> None:
        for entry in self._remove(lambda entry: jobs.supersedes(command, entry.job)):
            entry.cancelled = True

    def close(self) -> None:
        for entry in self._remove(lambda _: True):
            entry.cancelled = True
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def take(self) -> list[tuple[Output, _R | None]]:
        """Returns the prepared jobs. A thread cannot be killed, so a stuck one ends the runner."""
        if not self._held and not self._seen_at:
            return []  # As in nearly every step.
        if any(time.monotonic() - at > _STUCK_SECONDS for at in self._seen_at.copy().values()):
            raise TimeoutError(f"preparing a request made no progress for {_STUCK_SECONDS:.0f} s")
        with self._changed:
            if self._expects_quick:
                quick, self._expects_quick = self._queues[_Kind.QUICK], False
                self._changed.wait_for(lambda: all(e.prepared for e in quick), _QUICK_SECONDS)
        done = self._remove(lambda entry: entry.prepared is not None)
        return [entry.prepared for entry in done if entry.prepared]

    def _remove(self, matches: Callable[[_Entry[_R]], bool]) -> list[_Entry[_R]]:
        removed = []
        with self._changed:
            for queue in self._queues.values():
                for entry in list(filter(matches, queue)):
                    queue.remove(entry)
                    removed.append(entry)
            self._held -= len(removed)
        return removed

    def _work(self, kind: _Kind) -> None:
        while self._prepare_next(kind):
            with self._changed:
                del self._seen_at[kind]
                self._changed.notify_all()
            self._wake()

    def _prepare_next(self, kind: _Kind) -> bool:
        queue = self._queues[kind]
        with self._changed:
            while not (entry := next((each for each in queue if not each.started), None)):
                if self._closed:
                    return False
                self._changed.wait()
            entry.started, self._seen_at[kind] = True, time.monotonic()
            queue.rotate(entry)
        try:
            checkpoint = functools.partial(self._checkpoint, kind, entry)
            entry.prepared = self._prepare(entry.job, checkpoint)
        except BaseException as error:  # A panic in a library's Rust is no Exception.
            entry.prepared = jobs.ending(entry.job, jobs.failure(error)), None
        return True

    def _checkpoint(self, kind: _Kind, entry: _Entry[_R]) -> None:
        self._seen_at[kind] = time.monotonic()
        if entry.cancelled:
            raise CancelledError


def _kind_of(prompt: Prompt) -> _Kind:
    if images.has_images(prompt):
        return _Kind.IMAGES
    characters = len(chat.raw_text(prompt)) + sum(map(len, prompt.texts)) + len(prompt.tokens)
    if prompt.infill:
        characters += len(infill.raw_text(prompt.infill))
    if prompt.transcription:
        characters += len(prompt.transcription.audio) // _AUDIO_BYTES
    slow = answer.needs_grammar(prompt) or characters >= _QUICK_CHARACTERS
    return _Kind.SLOW if slow else _Kind.QUICK
