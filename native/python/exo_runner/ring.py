"""Carries plans down the ranks, and hidden states round them.

A rank inside one of MLX's transfers spins until its peer arrives, and a Metal graph that waits
for the network is killed. So both ends first meet on a link, asleep, with nothing left to compute:
the receiver says WANT as early as it can, and the sender says READY just before it sends.
"""

import contextlib
import json
import os
import socket
import stat
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mlx.core as mx

from . import links
from .group import Collective, Group
from .plan import Plan
from .protocol import Start
from .timeline import Timeline

RingSum = Callable[[mx.array, int, int, int, int], mx.array]

_WANT, _READY = "want", "ready"
_TRACES = "traces"
_HEAD_START_SECONDS = 0.05
_DOZE = struct.pack("ll", 0, 1000)  # A timeval: a millisecond, or the system's next tick.
# MLX sends 512 KiB or more both ways round the ring at once, which a dozing socket holds up.
_ONE_WAY_BYTES = 500 << 10


class Ring:
    def __init__(self, start: Start, ring_sum: RingSum | None = None) -> None:
        """Waits for all the other ranks. If all have a `ring_sum`, it makes the small sums."""
        self.is_first = start.rank == 0
        self.is_last = start.rank == len(start.shards) - 1
        self._transfer: mx.Dtype = getattr(mx, start.transfer or "float32")
        self._incoming: mx.array | None = None
        # Only rank 0 learns otherwise, and then no plan speaks of tracing.
        self.all_trace = True
        self._previous, self._next = links.connect(start)
        ours = set(_sockets())
        over_rdma = bool(start.shards[0].devices)
        if not self.is_first if over_rdma else self.is_last:
            # This rank dials first, and MLX sleeps for a second if nobody listens yet.
            time.sleep(_HEAD_START_SECONDS)
        self._group = _join_jaccl(start) if over_rdma else _join_mlx_ring(start)
        sockets = set(_sockets()) - ours
        for descriptor in sockets:
            _tune(descriptor, doze=start.tensor and mx.default_device() == mx.cpu)

        # The collectives, if the split is by tensor. Float32 travels wherever a rank has a CPU.
        self.group: Group | None = None
        if start.tensor and self._transfer == mx.float32 and not over_rdma:
            direct = ring_sum and _over_sockets(ring_sum, sockets, start)
            direct = direct if self.meet(agreed=direct is not None) else None
            self.group = Group(self._group, self._transfer, _ONE_WAY_BYTES, direct)
        elif start.tensor:
            self.group = Group(self._group, self._transfer)

    def meet(self, *, agreed: bool = True) -> bool:
        """Sleep until every rank has come this far, and return whether all have agreed."""
        votes = self.survey(lambda: agreed)  # Once round tells rank 0, and once more the others.
        return all(self.survey(lambda: all(votes)))

    def introduce(self, abilities: dict[str, Any]) -> list[dict[str, Any]]:
        """Give rank 0 the abilities of all ranks, and have it learn whether they can trace.

        Release 0.1 fails on a key that it does not know, so a rank adds one only if rank 0 has.
        """
        earlier = [] if self.is_first else self._previous.receive()
        offer = {_TRACES: True} if self.is_first or _TRACES in earlier[0] else {}
        ranks = self._go_round([*earlier, abilities | offer])
        offers = [rank.pop(_TRACES, False) for rank in ranks]
        self.all_trace = all(offers) or not self.is_first
        return ranks

    def survey(self, own: Callable[[], object]) -> list[Any]:
        """Send round the ranks a value that each makes in its turn. Rank 0 gets all, in order."""
        return self._go_round([*([] if self.is_first else self._previous.receive()), own()])

    def _go_round(self, values: list[Any]) -> list[Any]:
        self._next.send(values)
        return list(self._previous.receive()) if self.is_first else values

    def next_plan(self) -> Plan:
        return Plan.from_json(self._previous.receive())

    def pass_on(self, plan: Plan) -> None:
        if not self.is_last:
            self._next.send(plan.to_json(tracing=self.all_trace))

    def expect(self, like: mx.array) -> mx.array:
        """The previous rank's hidden state, to build a graph on. Evaluate after `receive`."""
        self._previous.send(_WANT)
        self._incoming = mx.distributed.recv(
            like.shape, self._transfer, self._previous.peer, group=self._group, stream=mx.cpu
        )
        return self._incoming.astype(like.dtype)

    def receive(self, timeline: Timeline) -> None:
        self._previous.expect(_READY)
        timeline.lap("wait for input", "wait")
        mx.eval(self._incoming)
        self._incoming = None
        timeline.lap("receive", "comms")

    def send(self, hidden: mx.array, timeline: Timeline) -> None:
        hidden = hidden.astype(self._transfer)
        mx.eval(hidden)
        timeline.lap("layers", "compute")
        self._next.expect(_WANT)
        timeline.lap("wait for next rank", "wait")
        self._next.send(_READY)
        mx.eval(mx.distributed.send(hidden, self._next.peer, group=self._group, stream=mx.cpu))
        timeline.lap("send", "comms")


def _join_mlx_ring(start: Start) -> mx.distributed.Group:
    with _as_file([[f"{shard.ip}:{shard.ring_port}"] for shard in start.shards]) as hosts:
        os.environ.update(MLX_HOSTFILE=hosts, MLX_RANK=str(start.rank))
        return mx.distributed.init(strict=True, backend="ring")


def _join_jaccl(start: Start) -> mx.distributed.Group:
    coordinator = f"{start.shards[start.rank].coordinator}:{start.shards[0].ring_port}"
    with _as_file([[name or None for name in shard.devices] for shard in start.shards]) as devices:
        os.environ.update(
            MLX_IBV_DEVICES=devices, MLX_JACCL_COORDINATOR=coordinator, MLX_RANK=str(start.rank)
        )
        return mx.distributed.init(strict=True, backend="jaccl")


@contextlib.contextmanager
def _as_file(value: object) -> Iterator[str]:
    """MLX wants its settings in a file. A pipe leaves none behind when this process is killed."""
    read_end, write_end = os.pipe()
    with os.fdopen(read_end):
        with os.fdopen(write_end, "w") as file:
            json.dump(value, file)
        yield f"/dev/fd/{read_end}"


def _sockets() -> Iterator[int]:
    """MLX does not hand out its sockets, so look at every descriptor."""
    for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                yield descriptor


def _over_sockets(ring_sum: RingSum, descriptors: set[int], start: Start) -> Collective | None:
    """MLX's ring has dialled the next rank, and accepted the previous one."""
    ranks = len(start.shards)
    following = start.shards[(start.rank + 1) % ranks]
    dialled: list[int] = []
    accepted: list[int] = []
    for descriptor in descriptors:
        with (
            contextlib.suppress(OSError),  # MLX leaves the socket of each failed attempt open.
            socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate,
        ):
            to_next = duplicate.getpeername() == (following.ip, following.ring_port)
            (dialled if to_next else accepted).append(descriptor)
    if len(dialled) != 1 or len(accepted) != 1:
        return None
    return lambda part: ring_sum(part, accepted[0], dialled[0], start.rank, ranks)


def _tune(descriptor: int, *, doze: bool) -> None:
    """Have one of MLX's sockets notice a reset and, with `doze`, sleep while it waits.

    MLX polls each socket from a thread of its own. Where cores are scarce, the thread that waits
    to receive keeps the one that has to send off the core, for milliseconds in every sum. A thread
    may have both to do, so it never sleeps for long.
    """
    with (
        contextlib.suppress(OSError),
        socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate,
    ):
        links.keep_alive(duplicate)
        if doze:
            duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _DOZE)
            duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _DOZE)
            duplicate.setblocking(True)
