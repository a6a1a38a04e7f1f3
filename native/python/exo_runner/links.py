"""Ordinary TCP connections between neighbouring ranks. Unlike MLX's, they sleep while they wait."""

import contextlib
import socket
import sys
from typing import Any, BinaryIO, cast

from . import handshake
from .protocol import frames
from .protocol.messages import Start

_SIGNAL_BYTES = 1024


class PeerLostError(Exception):
    """The connection to another rank broke."""


class Link:
    def __init__(self, connection: socket.socket, peer: int) -> None:
        tune(connection)
        self._connection = connection
        self._stream = cast(BinaryIO, connection.makefile("rwb"))
        self.peer = peer

    def send(self, message: object) -> None:
        try:
            frames.write(self._stream, message)
        except OSError as error:
            raise PeerLostError(f"cannot send to rank {self.peer}: {error}") from error

    def receive(self, limit: int = frames.MAX_BYTES) -> Any:  # noqa: ANN401
        try:
            return frames.read(self._stream, limit)
        except (OSError, EOFError, ValueError) as error:
            raise PeerLostError(f"cannot hear rank {self.peer}: {error}") from error

    def send_bytes(self, data: memoryview) -> None:
        try:
            self._stream.write(data)
            self._stream.flush()
        except OSError as error:
            raise PeerLostError(f"cannot send to rank {self.peer}: {error}") from error

    def receive_bytes(self, size: int) -> bytes:
        try:
            data = self._stream.read(size)
        except OSError as error:
            raise PeerLostError(f"cannot hear rank {self.peer}: {error}") from error
        if len(data) < size:
            raise PeerLostError(f"rank {self.peer} closed the connection")
        return data

    def expect(self, message: object) -> None:
        if self.receive(_SIGNAL_BYTES) != message:
            raise PeerLostError(f"rank {self.peer} is out of step")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.close()
        self._connection.close()


def connect(start: Start) -> tuple[Link, Link]:
    """The links to the previous and the next rank."""
    return over(start, *handshake.connect(start, [shard.plan_port for shard in start.shards]))


def over(start: Start, previous: socket.socket, following: socket.socket) -> tuple[Link, Link]:
    ranks = len(start.shards)
    return Link(previous, (start.rank - 1) % ranks), Link(following, (start.rank + 1) % ranks)


def tune(connection: socket.socket) -> None:
    """Send at once, and probe each second, or a rank that only listens never learns of a reset."""
    idle = getattr(socket, "TCP_KEEPALIVE" if sys.platform == "darwin" else "TCP_KEEPIDLE")
    options = {socket.TCP_NODELAY: 1, idle: 1, socket.TCP_KEEPINTVL: 1, socket.TCP_KEEPCNT: 10}
    with contextlib.suppress(OSError):  # If it has broken already, its first use will say so.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in options.items():
            connection.setsockopt(socket.IPPROTO_TCP, option, value)
