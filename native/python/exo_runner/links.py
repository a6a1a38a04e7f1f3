"""Ordinary TCP connections between neighbouring ranks. Unlike MLX's, they sleep while they wait."""

import contextlib
import socket
import sys
import time
from typing import Any, BinaryIO, cast

from . import frames
from .protocol import VERSION, Start

_HELLO_SECONDS = 2.0
_HELLO_BYTES = 1024
_REDIAL_SECONDS = 0.02


class PeerLostError(Exception):
    """The connection to another rank broke."""


class Link:
    def __init__(self, connection: socket.socket, peer: int) -> None:
        with contextlib.suppress(OSError):  # If it has broken already, its first use will say so.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            keep_alive(connection)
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
        if self.receive(_HELLO_BYTES) != message:
            raise PeerLostError(f"rank {self.peer} is out of step")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.close()
        self._connection.close()


def connect(start: Start) -> tuple[Link, Link]:
    """The links to the previous and the next rank. The last rank's next is rank 0.

    They form in rank order, so the last rank returns only when all the others are connected.
    There is no time limit: the node decides when to give up.
    """
    own = start.shards[start.rank]
    with socket.create_server((own.ip, own.plan_port)) as listener:
        if start.rank == 0:
            following = _dial(start)
            return _accept(listener, start), following
        return _accept(listener, start), _dial(start)


def keep_alive(connection: socket.socket) -> None:
    """Probe each second. Otherwise a rank that only listens never learns of a reset."""
    idle = getattr(socket, "TCP_KEEPALIVE" if sys.platform == "darwin" else "TCP_KEEPIDLE")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in [(idle, 1), (socket.TCP_KEEPINTVL, 1), (socket.TCP_KEEPCNT, 10)]:
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


def _hello(start: Start, rank: int) -> dict[str, object]:
    return {"version": VERSION, "generation": start.generation, "rank": rank}


def _accept(listener: socket.socket, start: Start) -> Link:
    previous = (start.rank - 1) % len(start.shards)
    while True:
        connection, _ = listener.accept()
        link = Link(connection, previous)
        try:
            connection.settimeout(_HELLO_SECONDS)
            link.expect(_hello(start, previous))
            connection.settimeout(None)
            link.send(_hello(start, start.rank))
            return link
        except PeerLostError:
            link.close()  # A stranger, or a rank of an older generation.


def _dial(start: Start) -> Link:
    following = (start.rank + 1) % len(start.shards)
    address = (start.shards[following].ip, start.shards[following].plan_port)
    complaints: set[str] = set()
    while True:
        try:
            connection = socket.create_connection(address, _HELLO_SECONDS)
            connection.settimeout(None)  # It answers only once its own previous rank has come.
            link = Link(connection, following)
            link.send(_hello(start, start.rank))
            link.expect(_hello(start, following))
            return link
        except ConnectionRefusedError:
            pass  # It has not started yet.
        except (OSError, PeerLostError) as error:
            if str(error) not in complaints:
                complaints.add(str(error))
                print(f"still dialling {address[0]}:{address[1]}: {error}", file=sys.stderr)
        time.sleep(_REDIAL_SECONDS)
