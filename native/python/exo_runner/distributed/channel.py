"""The one channel between ranks: typed frames round a ring, authenticated and encrypted."""

import queue
import ssl
import struct
import threading
from collections.abc import Callable

import msgspec

from exo_runner.protocol.errors import PeerLostError
from exo_runner.protocol.messages import Start
from exo_runner.protocol.ranks import AllGatherPart, Frame
from exo_runner.protocol.trace import now_us

from .collectives import Collectives
from .connections import Use, connect

# The length of the body, which is MessagePack, and whether only rank 0 is to read it.
_HEADER = struct.Struct(">I?")
# A large frame takes minutes on a poor link, so progress is counted in pieces of this size.
_PIECE_BYTES = 1 << 20

_decode = msgspec.msgpack.Decoder(Frame).decode


class Channel:
    """Threads read at all times, so a frame travels while its recipient still computes."""

    def __init__(
        self,
        start: Start,
        on_progress: Callable[[], None] = lambda: None,
        on_lost: Callable[[PeerLostError], None] = lambda _: None,
    ) -> None:
        """Blocks until connected. `on_lost` lets a rank that is stuck in its engine exit."""
        self.rank, self.size = start.rank, len(start.shards)
        self._on_progress, self._on_lost = on_progress, on_lost
        # Bounded in effect, since rank 0 limits the frames in flight.
        self._inbox: queue.SimpleQueue[tuple[Frame, int] | PeerLostError] = queue.SimpleQueue()

        ring = connect(start)
        previous, following = ring.previous, ring.following
        self.collectives = Collectives(
            previous[Use.COLLECTIVES], following[Use.COLLECTIVES], self.rank, self.size
        )
        self._outgoing = {False: following[Use.FORWARDS], True: previous[Use.BACKWARDS]}
        self._sending = {False: threading.Lock(), True: threading.Lock()}
        for incoming in [(previous[Use.FORWARDS], False), (following[Use.BACKWARDS], True)]:
            threading.Thread(target=self._read, args=incoming, name="channel", daemon=True).start()

    def send(self, frame: Frame, *, backwards: bool = False, to_rank_0: bool = False) -> None:
        """To the next rank, or the previous. A frame `to_rank_0` passes the others unread."""
        packet = bytearray(_HEADER.size)
        msgspec.msgpack.Encoder().encode_into(frame, packet, _HEADER.size)
        _HEADER.pack_into(packet, 0, len(packet) - _HEADER.size, to_rank_0)
        self._write(packet, backwards)

    def receive(self, timeout: float | None = None) -> tuple[Frame, int]:
        """The next frame, and when it arrived. Raises queue.Empty if the time runs out."""
        item = self._inbox.get(timeout=timeout)
        if isinstance(item, PeerLostError):
            raise item
        return item

    def all_gather(self, own: bytes) -> list[bytes]:
        """Every rank's bytes, in order. It returns once all have called it."""
        pieces = {self.rank: own}
        for origin in range(self.rank, self.rank - self.size + 1, -1):
            self.send(AllGatherPart(pieces[origin % self.size]))
            piece, _ = self.receive()
            if not isinstance(piece, AllGatherPart):
                raise PeerLostError(f"rank {self._neighbour(backwards=True)} is out of step")
            pieces[(origin - 1) % self.size] = piece.data
        return [pieces[rank] for rank in range(self.size)]

    def _neighbour(self, *, backwards: bool) -> int:
        return (self.rank + (-1 if backwards else 1)) % self.size

    def _write(self, packet: bytearray, backwards: bool) -> None:
        try:
            with self._sending[backwards]:
                self._outgoing[backwards].sendall(packet)
        except OSError as error:
            peer = self._neighbour(backwards=backwards)
            raise PeerLostError(f"cannot send to rank {peer}: {error}") from error

    def _read(self, connection: ssl.SSLSocket, backwards: bool) -> None:
        try:
            while True:
                header = self._read_exactly(connection, _HEADER.size)
                size, to_rank_0 = _HEADER.unpack(header)
                body = self._read_exactly(connection, size)
                if to_rank_0 and self.rank:
                    self._write(header + body, backwards)
                else:
                    self._inbox.put((_decode(body), now_us()))
        except Exception as error:
            peer = self._neighbour(backwards=not backwards)
            lost = PeerLostError(f"cannot hear rank {peer}: {error}")
            self._inbox.put(lost)
            self._on_lost(lost)

    def _read_exactly(self, connection: ssl.SSLSocket, size: int) -> bytearray:
        data, done = bytearray(size), 0
        while done < size:
            if not (count := connection.recv_into(memoryview(data)[done:])):
                raise EOFError("it closed the connection")
            if (done + count) // _PIECE_BYTES > done // _PIECE_BYTES:
                self._on_progress()
            done += count
        return data
