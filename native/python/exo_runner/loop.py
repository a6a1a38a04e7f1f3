"""Rank 0's loop, for every kind of model and every engine."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Generic, NoReturn, Protocol, TypeVar

from .intake import Intake, Prepare
from .protocol import jobs
from .protocol.heartbeat import Progress
from .protocol.messages import Cancel, Command, Finish, Job, Load, Output, RemotePrefill, Report
from .protocol.node import Node

# The polling interval while work waits for memory, remote prefill or an image decoder.
_POLL_SECONDS = 0.02
# The intake wakes the loop by itself, unless it is stuck.
_INTAKE_POLL_SECONDS = 1.0
_LONG_TEXT = 1 << 12

_Request = TypeVar("_Request")
_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")
_RequestIn = TypeVar("_RequestIn", contravariant=True)
_BatchIn = TypeVar("_BatchIn", contravariant=True)
_BatchOut = TypeVar("_BatchOut", covariant=True)
_ResultIn = TypeVar("_ResultIn", contravariant=True)
_ResultOut = TypeVar("_ResultOut", covariant=True)


class Scheduler(Protocol[_RequestIn, _BatchOut, _ResultIn]):
    outbox: list[Output | RemotePrefill]

    def add(self, request: _RequestIn, /) -> None: ...
    def cancel(self, command: Job | Cancel) -> None: ...
    def handle(self, command: Command) -> None: ...
    def load(self) -> Load: ...
    def schedule(self) -> _BatchOut | None: ...
    def update(self, result: _ResultIn, /) -> None: ...


class Executor(Protocol[_BatchIn, _ResultOut]):
    @property
    def busy(self) -> bool: ...
    def has_capacity(self) -> bool: ...
    def submit(self, batch: _BatchIn, /) -> None: ...
    def next_result(self) -> _ResultOut: ...
    def idle(self) -> None: ...


class Loop(Generic[_Request, _Batch, _Result]):
    def __init__(
        self,
        node: Node,
        progress: Progress,
        prepare: Prepare[_Request],
        scheduler: Scheduler[_Request, _Batch, _Result],
        executor: Executor[_Batch, _Result],
        max_waiting: int,
    ) -> None:
        self.intake = Intake(prepare, node.wake)
        self.scheduler = scheduler
        self.executor = executor
        self.max_waiting = max_waiting
        self._node = node
        self._progress = progress
        self._load = Load(0, 0, 0)

    def run(self) -> NoReturn:
        with contextlib.closing(self.intake):
            while True:
                self.step()

    def step(self) -> None:
        scheduler, executor = self.scheduler, self.executor
        while executor.has_capacity() and (batch := scheduler.schedule()):
            self._report()
            executor.submit(batch)
        if executor.busy:
            scheduler.update(executor.next_result())
            self.poll()
        elif (load := scheduler.load()).running or load.waiting:
            self.poll(_POLL_SECONDS)
        else:
            executor.idle()
            self.poll(_INTAKE_POLL_SECONDS if self.intake.busy else None)

    def poll(self, timeout: float | None = 0) -> None:
        """Sends pending reports, and handles new commands and prepared jobs."""
        self._report()
        for command in self._node.receive(timeout):
            self._handle(command)
        for output, request in self.intake.take():
            self._progress.advance()
            self.scheduler.outbox.append(output)
            if request:
                self.scheduler.add(request)
        self._send_outbox()

    def _handle(self, command: Command) -> None:
        if command.start:
            raise ValueError("a runner starts again only once it is detached")
        if ends := command.job or command.cancel:
            self.intake.cancel(ends)
            self.scheduler.cancel(ends)
        if job := command.job:
            self._offer(job)
        self.scheduler.handle(command)

    def _offer(self, job: Job) -> None:
        queued = 0 if job.prompt.task == "count" else self.scheduler.load().waiting
        if job.prompt.task == "load":
            self.scheduler.outbox.append(jobs.ending(job, Finish("stop")))
        elif queued + len(self.intake) >= self.max_waiting:
            message = f"{self.max_waiting} requests are waiting for this instance"
            overloaded = Finish("error", error=message, overloaded=True)
            self.scheduler.outbox.append(jobs.ending(job, overloaded))
        else:
            self.intake.add(job)

    def _report(self) -> None:
        self._send_outbox()
        if (load := self.scheduler.load()) != self._load:
            self._load = load
            self._node.send(Report(load=load))

    def _send_outbox(self) -> None:
        for _, same in itertools.groupby(self.scheduler.outbox, type):
            items = list(same)
            for outputs in _by_report(item for item in items if isinstance(item, Output)):
                self._node.send(Report(step=outputs))
            for remote_prefill in (item for item in items if isinstance(item, RemotePrefill)):
                self._node.send(Report(remote_prefill=remote_prefill))
        self.scheduler.outbox.clear()


def _by_report(outputs: Iterable[Output]) -> Iterator[list[Output]]:
    """An output that can have megabytes ends its report. Several might not fit one frame."""
    report = []
    for output in outputs:
        report.append(output)
        long_text = len(output.text or "") > _LONG_TEXT
        if long_text or output.echo or (output.finish and output.finish.tokens):
            yield report
            report = []
    if report:
        yield report
