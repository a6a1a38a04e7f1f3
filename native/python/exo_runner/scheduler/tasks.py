"""The scheduler of a model that keeps no KV: it only chooses which task runs next."""

from exo_runner.protocol import jobs
from exo_runner.protocol.jobs import Task
from exo_runner.protocol.messages import Cancel, Command, Job, Load, Output, RemotePrefill

from .fair_queue import FairQueue


class TaskScheduler:
    def __init__(self, *, preempts: bool) -> None:
        """Unless it `preempts`, a task that has begun has every step until it ends."""
        self.outbox: list[Output | RemotePrefill] = []
        self._preempts = preempts
        self._tasks: FairQueue[Task] = FairQueue()
        self._current: Task | None = None
        self._last: Task | None = None

    def add(self, task: Task) -> None:
        self._tasks.add(task)

    def cancel(self, command: Job | Cancel) -> None:
        for task in list(self._tasks):
            if jobs.supersedes(command, task.job):
                task.cancelled = True
                if task is not self._current:  # That one has to unwind first.
                    self._tasks.remove(task)

    def handle(self, command: Command) -> None:
        """Without KV, budgets and remote prefill do not apply."""

    def load(self) -> Load:
        running = min(len(self._tasks), 1)
        return Load(running, len(self._tasks) - running, 0)

    def schedule(self) -> Task | None:
        # Requeue the last task only now, so that it goes behind those that arrived meanwhile.
        if self._last and self._last in self._tasks:
            self._tasks.rotate(self._last)
        self._current = self._last = self._current or next(iter(self._tasks), None)
        return self._current

    def update(self, output: Output | None) -> None:
        """A task that was cancelled has no output."""
        assert self._current
        task, ended = self._current, output is None or output.finish is not None
        if output:
            self.outbox.append(output)
        if ended or self._preempts:
            self._current = None
        if ended:
            self._tasks.rotate(task)
            self._tasks.remove(task)
