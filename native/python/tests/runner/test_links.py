import contextlib
import json
import os
import socket
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import pytest
from rig import start_order
from splits import free_ports

from exo_runner import frames, links, ring
from exo_runner.protocol import VERSION, Shard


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
        for descriptor in list(ring._sockets()):
            ring._tune(descriptor, doze=False)
        assert len(list(Path("/dev/fd").iterdir())) == before
        assert unknown.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def test_jaccl_is_given_the_settings_that_mlx_reads(monkeypatch):
    def init(**options):
        return options, json.loads(Path(os.environ["MLX_IBV_DEVICES"]).read_text())

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(ring.mx.distributed, "init", init)
    shards = [
        Shard(0, 4, "10.0.0.1", 52416, 52417, ["", "rdma_en3"], "0.0.0.0"),
        Shard(0, 4, "10.0.0.2", 52418, 52419, ["rdma_en4", ""], "10.0.0.1"),
    ]
    options, devices = ring._join_jaccl(replace(start_order("", rank=1), shards=shards))
    assert options == {"strict": True, "backend": "jaccl"}
    assert devices == [[None, "rdma_en3"], ["rdma_en4", None]]
    assert (os.environ["MLX_RANK"], os.environ["MLX_JACCL_COORDINATOR"]) == ("1", "10.0.0.1:52416")
