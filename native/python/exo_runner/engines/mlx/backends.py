"""Starts MLX's distributed backends on connections whose other ends have proved who they are.

Left to itself, each would listen on the network and take the first caller for a rank.
"""

import contextlib
import json
import os
import socket
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import mlx.core as mx

from exo_runner.protocol.messages import Start

_LOOPBACK = "127.0.0.1"
# MLX keeps the interpreter's lock while it waits for a caller, so that has to be another process.
_CALLER = """
import socket, sys, time
while socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))):
    time.sleep(0.002)
"""


def join_ring(
    start: Start, previous: socket.socket, following: socket.socket
) -> mx.distributed.Group:
    """MLX's ring cannot be handed a connection, and says nothing on the two that it makes.

    So it makes them on loopback, with whoever comes, and ours then take over their descriptors.
    """
    with socket.create_server((_LOOPBACK, 0), backlog=socket.SOMAXCONN) as stand_in:
        with socket.create_server((_LOOPBACK, 0)) as unused:
            own, other = unused.getsockname(), stand_in.getsockname()
        addresses = [own if rank == start.rank else other for rank in range(len(start.shards))]
        before = _sockets()
        call = [sys.executable, "-I", "-S", "-c", _CALLER, *map(str, own)]
        with (
            subprocess.Popen(call) as caller,
            _as_file([[f"{ip}:{port}"] for ip, port in addresses]) as hosts,
        ):
            os.environ.update(MLX_HOSTFILE=hosts, MLX_RANK=str(start.rank))
            try:
                group = mx.distributed.init(strict=True, backend="ring")
            finally:
                caller.kill()
        made = {_port_of(descriptor) == own[1]: descriptor for descriptor in _sockets() - before}
        for connection, descriptor in ((previous, made[True]), (following, made[False])):
            connection.setblocking(os.get_blocking(descriptor))
            os.dup2(connection.fileno(), descriptor, inheritable=False)
    return group


def join_jaccl(start: Start, all_gather: Callable[[bytes], bytes]) -> mx.distributed.Group:
    """With an `all_gather` of ours, JACCL opens no coordinator, though it still wants one named."""
    coordinator = f"{start.shards[start.rank].coordinator}:{start.shards[0].ring_port}"
    with _as_file([[name or None for name in shard.devices] for shard in start.shards]) as devices:
        os.environ.update(
            MLX_IBV_DEVICES=devices, MLX_JACCL_COORDINATOR=coordinator, MLX_RANK=str(start.rank)
        )
        return mx.distributed.init(
            strict=True,
            backend="jaccl",
            all_gather_factory=lambda _rank, _size: lambda own, _length: all_gather(own),
        )


@contextlib.contextmanager
def _as_file(value: object) -> Iterator[str]:
    """MLX wants its settings in a file. A pipe leaves none behind when this process is killed."""
    read_end, write_end = os.pipe()
    with os.fdopen(read_end):
        with os.fdopen(write_end, "w") as file:
            json.dump(value, file)
        yield f"/dev/fd/{read_end}"


def _sockets() -> set[int]:
    """MLX does not hand out its sockets, so look at every descriptor."""
    found = set()
    for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found


def _port_of(descriptor: int) -> int:
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
        return int(duplicate.getsockname()[1])
