"""The executor of a model that keeps no KV: a batch is the next step of one task."""

from collections.abc import Callable

from exo_runner.protocol.errors import CancelledError
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.jobs import Task
from exo_runner.protocol.messages import Output, Phase


class TaskExecutor:
    def __init__(self, progress: Progress, release_memory: Callable[[], None]) -> None:
        # Handles the node's pending commands, without blocking.
        self.poll: Callable[[], None] = lambda: None
        self._progress = progress
        self._release_memory = release_memory
        self._task: Task | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None

    def has_capacity(self) -> bool:
        return not self.busy

    def submit(self, task: Task) -> None:
        # These steps vary too much for the decode timeout, so use the watchdog's prefill timeout.
        self._progress.phase = Phase.PREFILLING
        self._task = task

    def next_result(self) -> Output | None:
        assert self._task
        try:
            output = None if self._task.cancelled else next(self._task.steps)
        except CancelledError:
            output = None
        if output is None or output.finish:
            self._task.steps.close()
        self._task = None
        return output

    def idle(self) -> None:
        if self._progress.phase != Phase.IDLE:
            self._progress.phase = Phase.IDLE
            self._release_memory()

    def checkpoint(self) -> None:
        """A long step calls this often, so that commands and cancellations are handled."""
        self.poll()
        if self._task and self._task.cancelled:
            raise CancelledError
