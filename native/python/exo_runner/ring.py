"""Carries plans down the ranks, and hidden states round them.

A rank inside one of MLX's transfers spins until its peer arrives, and a Metal graph that waits
for the network is killed. So both ends first meet on a link, asleep, with nothing left to compute:
the receiver says WANT as early as it can, and the sender says READY just before it sends.
"""

import socket
import struct
from collections.abc import Callable
from typing import Any

import mlx.core as mx

from . import handshake, links
from .distributed.timeline import Timeline
from .engines.mlx import backends
from .engines.mlx.group import Collective, Group
from .plan import Plan
from .protocol.messages import Start

RingSum = Callable[[mx.array, int, int, int, int], mx.array]

_WANT, _READY = "want", "ready"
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
        if over_rdma := bool(start.shards[0].devices):
            self._previous, self._next = links.connect(start)
            self._group = backends.join_jaccl(start, self._all_gather)
        else:
            self._group = self._join(start)

        # The collectives, if the split is by tensor. Float32 travels wherever a rank has a CPU.
        self.group: Group | None = None
        if start.tensor and self._transfer == mx.float32 and not over_rdma:
            direct = ring_sum and self._over_sockets(ring_sum, start)
            direct = direct if self.meet(agreed=direct is not None) else None
            self.group = Group(self._group, self._transfer, _ONE_WAY_BYTES, direct)
        elif start.tensor:
            self.group = Group(self._group, self._transfer)

    def _join(self, start: Start) -> mx.distributed.Group:
        plan_ports = [shard.plan_port for shard in start.shards]
        ring_ports = [shard.ring_port for shard in start.shards]
        previous, following, *self._sockets = handshake.connect(start, plan_ports, ring_ports)
        self._previous, self._next = links.over(start, previous, following)
        group = backends.join_ring(start, *self._sockets)
        for connection in self._sockets:
            links.tune(connection)
            if start.tensor and mx.default_device() == mx.cpu:
                _doze(connection)
        return group

    def _over_sockets(self, ring_sum: RingSum, start: Start) -> Collective:
        previous, following = (connection.fileno() for connection in self._sockets)
        return lambda part: ring_sum(part, previous, following, start.rank, len(start.shards))

    def _all_gather(self, own: bytes) -> bytes:
        parts = self.survey(own.hex)  # Once round tells rank 0, and once more the others.
        return bytes.fromhex(self.survey(lambda: "".join(parts) if self.is_first else "")[0])

    def meet(self, *, agreed: bool = True) -> bool:
        """Sleep until every rank has come this far, and return whether all have agreed."""
        votes = self.survey(lambda: agreed)  # Once round tells rank 0, and once more the others.
        return all(self.survey(lambda: all(votes)))

    def survey(self, own: Callable[[], object]) -> list[Any]:
        """Send round the ranks a value that each makes in its turn. Rank 0 gets all, in order."""
        values = [*([] if self.is_first else self._previous.receive()), own()]
        self._next.send(values)
        return list(self._previous.receive()) if self.is_first else values

    def next_plan(self) -> Plan:
        return Plan.from_json(self._previous.receive())

    def pass_on(self, plan: Plan) -> None:
        if not self.is_last:
            self._next.send(plan.to_json())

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


def _doze(connection: socket.socket) -> None:
    """Have one of MLX's sockets sleep while it waits.

    MLX polls each socket from a thread of its own. Where cores are scarce, the thread that waits
    to receive keeps the one that has to send off the core, for milliseconds in every sum. A thread
    may have both to do, so it never sleeps for long.
    """
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _DOZE)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _DOZE)
    connection.setblocking(True)
