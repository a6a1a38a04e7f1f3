import socket
from types import SimpleNamespace

import mlx.core as mx
import pytest

from exo_images.circuit import Circuit, Message
from exo_runner import links


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16])
def test_states_arrive_unchanged_and_count_as_progress_on_the_way(monkeypatch, dtype):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        following = socket.create_connection(listener.getsockname())
        previous, _ = listener.accept()
    monkeypatch.setattr(
        links, "connect", lambda _: (links.Link(previous, 1), links.Link(following, 1))
    )
    pieces = []
    circuit = Circuit(SimpleNamespace(rank=0, shards=[None, None]), lambda: pieces.append(None))

    states = mx.random.normal((1, 1000, 3072)).astype(dtype)[:, 1:]
    circuit.send(Message("pass", arrays=[states]))
    (arrived,) = circuit.receive(10).arrays
    assert arrived.dtype == dtype
    assert mx.array_equal(arrived, states)
    assert len(pieces) > states.nbytes >> 20
