"""Moves the bytes of a tensor split's collectives round the ring, on the calling thread.

A decode step has two small all-reduces a layer, and no spare core for another thread.
"""

import os
import select
import socket
import ssl
import time

from exo_runner.protocol.errors import PeerLostError

# Spin this long before sleeping: ranks arrive about this close together, and waking is slow.
_SPIN_SECONDS = 0.001
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# The most for one send call, so that sending and receiving interleave.
_SEND_BYTES = 256 << 10


class Collectives:
    def __init__(
        self, previous: ssl.SSLSocket, following: ssl.SSLSocket, rank: int, size: int
    ) -> None:
        self.rank, self.size = rank, size
        self._previous: socket.socket = previous
        self._following: socket.socket = following
        for connection in (previous, following):
            connection.setblocking(False)

    def stop_encrypting(self) -> None:
        """All ranks call this before the first collective. The connections stay the same."""
        self._previous, self._following = (
            socket.socket(fileno=each.detach()) for each in (self._previous, self._following)
        )
        for connection in (self._previous, self._following):
            connection.setblocking(False)

    def all_gather(self, own: memoryview, result: memoryview) -> None:
        """Fills the result with every rank's bytes, in order."""
        length = len(own)
        start = self.rank * length
        result[start : start + length] = own
        for _ in range(self.size - 1):
            start = (start - length) % len(result)
            incoming = result[start : start + length]
            self.shift(own, incoming)
            own = incoming

    def shift(self, outgoing: memoryview, incoming: memoryview) -> None:
        """Sends to the next rank while receiving from the previous, to avoid deadlock."""
        try:
            while outgoing or incoming:
                sent = received = 0
                if outgoing:
                    try:  # noqa: SIM105, since this is a decode step's innermost loop
                        sent = self._following.send(outgoing[:_SEND_BYTES])
                    except _WOULD_BLOCK:
                        pass
                if incoming:
                    try:
                        if not (received := self._previous.recv_into(incoming)):
                            raise ConnectionError("the previous rank closed the connection")
                    except _WOULD_BLOCK:
                        pass
                outgoing, incoming = outgoing[sent:], incoming[received:]
                if not received and (not sent or (incoming and not outgoing)):
                    self._wait(bool(outgoing), bool(incoming))
        except OSError as error:
            raise PeerLostError(f"a collective failed: {error}") from error

    def _wait(self, sending: bool, receiving: bool) -> None:
        ready, sleep_from = select.poll(), time.monotonic() + _SPIN_SECONDS
        if sending:
            ready.register(self._following, select.POLLOUT)
        if receiving:
            ready.register(self._previous, select.POLLIN)
        while not ready.poll(0 if time.monotonic() < sleep_from else None):
            os.sched_yield()
