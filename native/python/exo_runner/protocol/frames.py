"""JSON values on a byte stream, each after its length as four big-endian bytes."""

import json
from typing import Any, BinaryIO

MAX_BYTES = 64 << 20


def write(stream: BinaryIO, value: object) -> None:
    body = json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
    stream.write(len(body).to_bytes(4, "big") + body)
    stream.flush()


def read(stream: BinaryIO, limit: int = MAX_BYTES) -> Any:  # noqa: ANN401
    """Raises EOFError when the stream ends, and ValueError if it holds something else."""
    size = int.from_bytes(_read_exactly(stream, 4), "big")
    if size > limit:
        raise ValueError(f"a frame of {size} bytes")
    return json.loads(_read_exactly(stream, size))


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError("the other end closed the connection")
    return data
