"""Carries messages round the ranks, in either direction, over the links that text uses for plans.

Arrays travel in the type that they have, so a split computes exactly what one node does. Threads
read both links at all times, so a stage can hand a band on while the next is still computing.
"""

import math
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import mlx.core as mx
import numpy as np

from exo_runner import links
from exo_runner.protocol.messages import Start

# Names the messages and what they mean. Ranks that disagree on it cannot work together.
_VERSION = 1
# States take 50 MB or more, which is minutes on a poor link. Each piece of them counts as progress.
_PIECE_BYTES = 1 << 20


@dataclass
class Message:
    kind: str
    fields: dict[str, Any] = field(default_factory=dict)
    arrays: list[mx.array] = field(default_factory=list)
    backwards: bool = False
    # The ranks on its way to rank 0 pass it on unread.
    homeward: bool = False


@dataclass
class _Packet:
    """A message as bytes. Only the thread that computes may touch MLX."""

    header: dict[str, Any]
    buffers: list[memoryview]


class Circuit:
    def __init__(self, start: Start, advance: Callable[[], None]) -> None:
        """Waits for the neighbours. A single rank has none, and never sends."""
        self._is_first = start.rank == 0
        self._advance = advance
        # Rank 0 has at most one band a stage and prompt under way, which bounds this.
        self._inbox: queue.SimpleQueue[_Packet | Exception] = queue.SimpleQueue()
        self._sending = {False: threading.Lock(), True: threading.Lock()}
        if len(start.shards) > 1:
            previous, following = links.connect(start)
            self._towards = {False: following, True: previous}
            for link in (previous, following):
                threading.Thread(target=self._read, args=[link], daemon=True).start()

    def send(self, message: Message) -> None:
        header = vars(message) | {
            "version": _VERSION,
            "arrays": [[str(a.dtype).rpartition(".")[2], a.shape] for a in message.arrays],
        }
        buffers = [np.asarray(a.reshape(-1).view(mx.uint8)).data for a in message.arrays]
        self._write(_Packet(header, buffers))

    def poll(self, seconds: float) -> Message | None:
        try:
            return self.receive(seconds)
        except queue.Empty:
            return None

    def receive(self, seconds: float | None = None) -> Message:
        packet = self._inbox.get(timeout=seconds)
        if isinstance(packet, Exception):
            raise packet
        header = packet.header
        arrays = [
            mx.array(np.frombuffer(buffer, np.uint8)).view(getattr(mx, dtype)).reshape(shape)
            for buffer, (dtype, shape) in zip(packet.buffers, header["arrays"], strict=True)
        ]
        return Message(header["kind"], header["fields"], arrays, header["backwards"])

    def _write(self, packet: _Packet) -> None:
        backwards = packet.header["backwards"]
        with self._sending[backwards]:
            link = self._towards[backwards]
            link.send(packet.header)
            for buffer in packet.buffers:
                link.send_bytes(buffer)

    def _read(self, link: links.Link) -> None:
        try:
            while True:
                header = link.receive()
                if header["version"] != _VERSION:
                    raise ValueError(f"rank {link.peer} runs another release of exo")
                sizes = [getattr(mx, t).size * math.prod(shape) for t, shape in header["arrays"]]
                packet = _Packet(header, [self._read_buffer(link, n) for n in sizes])
                if header["homeward"] and not self._is_first:
                    self._write(packet)
                else:
                    self._inbox.put(packet)
        except Exception as error:
            self._inbox.put(error)

    def _read_buffer(self, link: links.Link, size: int) -> memoryview:
        buffer = memoryview(bytearray(size))
        for start in range(0, size, _PIECE_BYTES):
            piece = buffer[start : start + _PIECE_BYTES]
            piece[:] = link.receive_bytes(len(piece))
            self._advance()
        return buffer
