import contextlib
import socket
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import pytest
from rig import start_order

from exo_runner import frames, links, ring
from exo_runner.protocol import VERSION


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def connecting(rank, ports):
    result = Future()
    start = start_order("", [1], rank, ports)
    threading.Thread(target=lambda: result.set_result(links.connect(start)), daemon=True).start()
    return result


def dial(port):
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))
        time.sleep(0.01)


def test_a_rank_turns_an_older_generation_away_and_waits_for_its_own():
    ports = free_ports(2)
    second = connecting(1, ports)
    with dial(ports[1]) as stale, stale.makefile("rwb") as stream:
        frames.write(stream, {"version": VERSION, "generation": "g0", "rank": 0})
        with pytest.raises((EOFError, ConnectionResetError)):
            frames.read(stream)

    _, to_second = connecting(0, ports).result(120)
    from_first, _ = second.result(120)
    to_second.send({"plan": 1})
    assert from_first.receive() == {"plan": 1}

    to_second.close()
    with pytest.raises(links.PeerLostError, match="rank 0"):
        from_first.receive()


def test_keepalive_reaches_unknown_sockets_and_leaks_no_descriptor():
    with socket.socket() as unknown:
        before = len(list(Path("/dev/fd").iterdir()))
        ring._keep_sockets_alive()
        assert len(list(Path("/dev/fd").iterdir())) == before
        assert unknown.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
