"""The runner's parts, put together inside the test's process, with either engine."""

import contextlib
import importlib
import itertools
import socket
import sys
import threading
import time
from collections import deque
from pathlib import Path

from msgspec.structs import replace

from exo_runner.distributed.channel import Channel
from exo_runner.protocol import jobs
from exo_runner.protocol.errors import PeerLostError
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import (
    VERSION,
    Budget,
    Cancel,
    CancelRemotePrefill,
    Command,
    Job,
    Message,
    Output,
    Prompt,
    Sampling,
    Shard,
    Start,
)
from exo_runner.scheduler.speculation import Speculation
from exo_runner.services import service_of

# Of every tiny model.
LAYERS = 4

_FIELDS = {
    Job: "job",
    Cancel: "cancel",
    CancelRemotePrefill: "cancel_remote_prefill",
    Budget: "budget",
}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def start_command(folder, cuts=(), rank=0, ports=None, **changes):
    """`folder` may also be a GGUF file."""
    if Path(folder).suffix == ".gguf":
        changes = {"weights": [str(folder)]} | changes
    bounds = itertools.pairwise([0, *cuts, LAYERS])
    shards = [
        Shard(first, end, "127.0.0.1", 0, ports[i] if ports else 0)
        for i, (first, end) in enumerate(bounds)
    ]
    start = Start(
        VERSION, str(folder), 0, "g1", rank, shards, "float32", 1, 8, False, secret="ours"
    )
    return replace(start, **changes)


def service_for(start):
    progress, engine = Progress(), "llama" if start.weights else "mlx"
    runtime = importlib.import_module(f"exo_runner.engines.{engine}.runtime")
    service = service_of(start, runtime.load(start, None, progress), progress)
    service.warm_up()
    return service


def job(content="Hi", *, request="r", attempt=1, replay=(), prefix=None, sampling=None, **prompt):
    messages = [Message("user", content)]
    if prefix is not None:
        messages.append(Message("assistant", prefix))
    settings = {"seed": 1, "max_tokens": 24, "sampling": Sampling(**sampling or {})} | prompt
    return Job(request, attempt, Prompt(messages, **settings), list(replay))


def tokens_of(outputs):
    return [token for output in outputs for token in output.tokens or []]


def text_of(outputs):
    return "".join(output.text or "" for output in outputs)


class _NothingToDoError(Exception):
    pass


class _InlineIntake(list):
    """Prepares each job as it comes, so that a test has the same steps every time."""

    busy = False

    def __init__(self, prepare):
        self.prepare = prepare

    def add(self, job):
        try:
            self.append((job, self.prepare(job, lambda: None)))
        except Exception as error:
            self.append((job, (jobs.ending(job, jobs.failure(error)), None)))

    def cancel(self, command):
        self[:] = [each for each in self if not jobs.supersedes(command, each[0])]

    def take(self):
        prepared, self[:] = [each for _, each in self], []
        return prepared


class OneRank:
    """Rank 0's loop, by default with the whole model. This object plays its node."""

    def __init__(
        self, folder: Path, *, run_ahead=False, threads=False, channel=None, service=None, **options
    ):
        """It may `run_ahead` as on a GPU, and have the intake's `threads`. Others are Start's."""
        self.commands = deque()
        self.steps: list[list[Output]] = []
        self.loads = []
        self.remote_prefills = []
        self.service = service or service_for(start_command(folder, **options))
        self.progress = self.service._progress
        if run_ahead:
            self.service.capabilities = replace(self.capabilities, asynchronous=True)
        self.loop = self.service.lead(self, channel)
        if not threads:
            self.loop.intake.close()
            self.loop.intake = _InlineIntake(self.loop.intake._prepare)

    @property
    def language(self):
        return self.service.language

    @property
    def capabilities(self):
        return self.service.capabilities

    @property
    def engine(self):
        return self.service.engine

    @property
    def speculation(self):
        return next((p for p in self.loop.scheduler.plugins if isinstance(p, Speculation)), None)

    def run(self, *commands, until=lambda: False):
        """Step until the loop is idle, or the condition holds."""
        self.commands.extend(Command(**{_FIELDS[type(each)]: each}) for each in commands)
        self.loop.poll()
        try:
            while not until():
                self.loop.step()
        except _NothingToDoError:
            pass

    def cache_bytes(self):
        """What the arrays of all MLX's caches take."""
        import mlx.core as mx

        def size(value):
            if isinstance(value, mx.array):
                return value.nbytes
            if isinstance(value, dict):
                return size(list(value.values()))
            if isinstance(value, list | tuple):
                return sum(map(size, value))
            return size(value.state) if hasattr(value, "state") else 0

        return size(vars(self.engine.caches))

    def outputs(self, request="r"):
        return [output for step in self.steps for output in step if output.request == request]

    def answer(self, job):
        self.steps.clear()
        self.run(job)
        return self.outputs(job.request)

    def receive(self, timeout):
        if timeout is None:
            raise _NothingToDoError
        if timeout != 0:
            time.sleep(0.001)
        commands, self.commands = self.commands, deque()
        return commands

    def wake(self):
        pass

    def send(self, report):
        for kept, news in [
            (self.steps, "step"),
            (self.remote_prefills, "remote_prefill"),
            (self.loads, "load"),
        ]:
            if getattr(report, news):
                kept.append(getattr(report, news))


@contextlib.contextmanager
def overlapping(folder, cuts, **options):
    """One rank that runs ahead as on a GPU, or a pipeline whose other ranks are threads."""
    if not cuts:
        yield OneRank(folder, run_ahead=True, **options)
        return
    ports = free_ports(len(cuts) + 1)
    common = {key: options[key] for key in ("kv_bits", "disk_cache") if key in options}
    starts = [start_command(folder, cuts, rank, ports, **common) for rank in range(len(ports))]
    channels = [Channel(start) for start in starts]

    def follow(rank):
        with contextlib.suppress(PeerLostError):
            service_for(starts[rank]).follow(channels[rank])
        if mx := sys.modules.get("mlx.core"):
            mx.clear_streams()

    threads = [threading.Thread(target=follow, args=[n], daemon=True) for n in range(1, len(ports))]
    for thread in threads:
        thread.start()
    try:
        yield OneRank(folder, channel=channels[0], cuts=cuts, ports=ports, **options)
    finally:
        for channel in channels:
            channel.close()
        for thread in threads:
            thread.join()
