"""Frames on the pipes to the node: a four-byte big-endian length, and then the body."""

from typing import BinaryIO

_MAX_BYTES = 64 << 20


def write(stream: BinaryIO, body: bytes) -> None:
    stream.write(len(body).to_bytes(4, "big") + body)
    stream.flush()


def read(stream: BinaryIO) -> bytes:
    """Raises EOFError when the stream ends, and ValueError if it holds something else."""
    size = int.from_bytes(_read_exactly(stream, 4), "big")
    if size > _MAX_BYTES:
        raise ValueError(f"a frame of {size} bytes")
    return _read_exactly(stream, size)


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError("the other end closed the pipe")
    return data
