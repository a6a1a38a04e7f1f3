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
import time
from pathlib import Path

import mlx.core as mx

from . import links
from .plan import Plan
from .protocol import Start

_WANT, _READY = "want", "ready"
_HEAD_START_SECONDS = 0.05


class Ring:
    def __init__(self, start: Start) -> None:
        """Waits for all the other ranks."""
        self.is_first = start.rank == 0
        self.is_last = start.rank == len(start.shards) - 1
        self._transfer: mx.Dtype = getattr(mx, start.transfer or "float32")
        self._incoming: mx.array | None = None
        self._previous, self._next = links.connect(start)
        if self.is_last:
            # This rank dials first, and MLX sleeps for a second if nobody listens yet.
            time.sleep(_HEAD_START_SECONDS)
        self._group = _join_mlx_ring(start)
        _keep_sockets_alive()

    def next_plan(self) -> Plan:
        return Plan(**self._previous.receive())

    def pass_on(self, plan: Plan) -> None:
        if not self.is_last:
            self._next.send(vars(plan))

    def expect(self, like: mx.array) -> mx.array:
        """The previous rank's hidden state, to build a graph on. Evaluate after `receive`."""
        self._previous.send(_WANT)
        self._incoming = mx.distributed.recv(
            like.shape, self._transfer, self._previous.peer, group=self._group, stream=mx.cpu
        )
        return self._incoming.astype(like.dtype)

    def receive(self) -> None:
        self._previous.expect(_READY)
        mx.eval(self._incoming)
        self._incoming = None

    def send(self, hidden: mx.array) -> None:
        hidden = hidden.astype(self._transfer)
        mx.eval(hidden)
        self._next.expect(_WANT)
        self._next.send(_READY)
        mx.eval(mx.distributed.send(hidden, self._next.peer, group=self._group, stream=mx.cpu))


def _join_mlx_ring(start: Start) -> mx.distributed.Group:
    # MLX wants the addresses in a file. A pipe leaves none behind when this process is killed.
    read_end, write_end = os.pipe()
    with os.fdopen(read_end):
        with os.fdopen(write_end, "w") as hostfile:
            json.dump([[f"{shard.ip}:{shard.ring_port}"] for shard in start.shards], hostfile)
        os.environ.update(MLX_HOSTFILE=f"/dev/fd/{read_end}", MLX_RANK=str(start.rank))
        return mx.distributed.init(strict=True, backend="ring")


def _keep_sockets_alive() -> None:
    """MLX does not hand out its sockets, so try every descriptor. Most are something else."""
    for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):  # fromfd would leak a copy of others.
                with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
                    links.keep_alive(duplicate)
