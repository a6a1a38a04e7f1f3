"""Connects a rank to its neighbours in the ring.

A rank only ever dials the next, since placement has checked no other route. Each connection
carries data one way, because an SSL socket cannot be read and written by two threads.
"""

import contextlib
import queue
import socket
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum

from exo_runner.protocol.messages import Start

from . import tls

# Beyond this, the oldest pending handshake is dropped. macOS gives a process 256 descriptors.
_MAX_CALLERS = 100
_CONNECT_SECONDS = 2.0
_REDIAL_SECONDS = 0.02
_WELCOME = b"+"


class Use(IntEnum):
    FORWARDS = 0
    BACKWARDS = 1
    COLLECTIVES = 2


@dataclass(frozen=True)
class Connections:
    previous: dict[Use, ssl.SSLSocket]
    following: dict[Use, ssl.SSLSocket]


def connect(start: Start) -> Connections:
    """The last rank's next is rank 0. There is no time limit: the node decides when to give up."""
    server, client = tls.contexts(start.secret, start.generation)
    own, rank = start.shards[start.rank], (start.rank + 1) % len(start.shards)
    address = start.shards[rank].ip, start.shards[rank].plan_port
    listener = socket.create_server((own.ip, own.plan_port), backlog=socket.SOMAXCONN)
    with listener, ThreadPoolExecutor(1) as pool:
        previous = pool.submit(_accept, listener, server, start.rank)
        following = {use: _dial(address, client, _greeting(rank, use)) for use in Use}
        return Connections(previous.result(), following)


def _greeting(rank: int, use: Use) -> bytes:
    """All ranks share a certificate, so this stops a connection being redirected to another."""
    return rank.to_bytes(2) + use.to_bytes(1)


def _accept(
    listener: socket.socket, context: ssl.SSLContext, rank: int
) -> dict[Use, ssl.SSLSocket]:
    """Handshakes run concurrently, so a silent caller blocks no other."""
    uses = {_greeting(rank, use): use for use in Use}
    proven: queue.SimpleQueue[tuple[Use, ssl.SSLSocket]] = queue.SimpleQueue()
    callers: list[ssl.SSLSocket] = []
    found: dict[Use, ssl.SSLSocket] = {}

    def hear(caller: ssl.SSLSocket) -> None:
        try:
            caller.do_handshake()
            use = uses[caller.recv(len(_greeting(rank, Use.FORWARDS)))]
            caller.sendall(_WELCOME)
            proven.put((use, caller))
        except (OSError, KeyError):
            caller.close()

    listener.settimeout(_REDIAL_SECONDS / 4)
    while len(found) < len(Use):
        with contextlib.suppress(OSError):  # A port scan resets at once.
            plain, _ = listener.accept()
            _tune(plain)
            caller = context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
            callers.append(caller)
            threading.Thread(target=hear, args=[caller], name="handshake", daemon=True).start()
        found.update(proven.get() for _ in range(proven.qsize()))
        callers = [each for each in callers if each.fileno() >= 0 and each not in found.values()]
        if len(callers) > _MAX_CALLERS:
            _hang_up(callers.pop(0))
    for caller in callers:
        _hang_up(caller)
    return found


def _hang_up(caller: ssl.SSLSocket) -> None:
    """Unblocks the caller's handshake thread, without touching its TLS state."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(caller, socket.SHUT_RDWR)


def _dial(address: tuple[str, int], context: ssl.SSLContext, greeting: bytes) -> ssl.SSLSocket:
    complaints: set[str] = set()
    while True:
        try:
            with contextlib.ExitStack() as unless_welcome:
                plain = socket.create_connection(address, _CONNECT_SECONDS)
                unless_welcome.enter_context(plain)
                if plain.getsockname() == plain.getpeername():
                    raise ConnectionRefusedError  # TCP lets a socket reach itself, if none listens.
                _tune(plain)
                connection = unless_welcome.enter_context(context.wrap_socket(plain))
                connection.sendall(greeting)
                if connection.recv(1) != _WELCOME:
                    raise ConnectionError("what listens there is not the next rank")
                unless_welcome.pop_all()
                return connection
        except ConnectionRefusedError:
            pass  # It has not started yet.
        except OSError as error:
            if (complaint := str(error) or "no answer") not in complaints:
                complaints.add(complaint)
                print(f"still dialling {address[0]}:{address[1]}: {complaint}", file=sys.stderr)
        time.sleep(_REDIAL_SECONDS)


def _tune(connection: socket.socket) -> None:
    """Sets NODELAY, and a keepalive: a rank that only listens would never notice a reset."""
    idle = getattr(socket, "TCP_KEEPALIVE" if sys.platform == "darwin" else "TCP_KEEPIDLE")
    options = {socket.TCP_NODELAY: 1, idle: 1, socket.TCP_KEEPINTVL: 1, socket.TCP_KEEPCNT: 10}
    connection.setblocking(True)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in options.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)
