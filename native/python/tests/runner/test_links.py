import contextlib
import json
import os
import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from rig import start_order
from splits import free_ports

from exo_runner import handshake, links
from exo_runner.engines.mlx import backends
from exo_runner.protocol.messages import Shard
from exo_runner.ring import Ring


def connecting(rank, ports, **changes):
    result = Future()
    start = replace(start_order("", [1], rank, ports), **{"secret": "ours"} | changes)
    threading.Thread(target=lambda: result.set_result(links.connect(start)), daemon=True).start()
    return result


def dial(port):
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), 120)
        time.sleep(0.01)


@pytest.mark.parametrize("wrong", [{"secret": "guess"}, {"generation": "g0"}, {"role": "listens"}])
def test_a_rank_turns_others_away_and_waits_for_its_own(wrong):
    ports = free_ports(2)
    second = connecting(1, ports)
    claimed = SimpleNamespace(**{"secret": "ours", "generation": "g1", "role": "dials"} | wrong)
    with dial(ports[1]) as stranger:
        nonces = stranger.recv(16, socket.MSG_WAITALL) + bytes(16)
        stranger.sendall(bytes(16) + handshake._proof(claimed, claimed.role, 1, ports[1], nonces))
        assert stranger.recv(1) == b""

    _, to_second = connecting(0, ports).result(120)
    from_first, _ = second.result(120)
    to_second.send({"plan": 1})
    assert from_first.receive() == {"plan": 1}

    to_second.close()
    with pytest.raises(links.PeerLostError, match="rank 0"):
        from_first.receive()


def test_a_crowd_of_silent_callers_makes_way_for_the_rank(monkeypatch):
    monkeypatch.setattr(handshake, "_MOST_CALLERS", 4)
    ports = free_ports(2)
    second = connecting(1, ports)
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(dial(ports[1])) for _ in range(10)]
        assert len(crowd[0].makefile("rb").read()) <= 16
        connecting(0, ports).result(120)
        second.result(120)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", ports[1]))


def test_a_rank_takes_no_listener_for_the_next_that_cannot_prove_it():
    ports = free_ports(2)
    with socket.create_server(("127.0.0.1", ports[1])) as impostor:
        first = connecting(0, ports)
        with impostor.accept()[0] as caller:
            caller.sendall(bytes(16))
            caller.sendall(caller.recv(48, socket.MSG_WAITALL)[16:])
            assert caller.recv(1) == b""
    connecting(1, ports).result(120)
    first.result(120)


def test_jaccl_gets_its_settings_and_exchanges_addresses_over_the_links(monkeypatch):
    seen, one_at_a_time = {}, threading.Lock()

    def init(*, all_gather_factory, **options):
        rank = int(os.environ["MLX_RANK"])
        devices = json.loads(Path(os.environ["MLX_IBV_DEVICES"]).read_text())
        seen[rank] = options, devices[0], os.environ["MLX_JACCL_COORDINATOR"]
        one_at_a_time.release()
        return all_gather_factory(rank, 3)(bytes([rank, 255]), 2)

    def join(*arguments, original=backends.join_jaccl):
        one_at_a_time.acquire()  # These ranks share their environment.
        return original(*arguments)

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(backends.mx.distributed, "init", init)
    monkeypatch.setattr(backends, "join_jaccl", join)
    shards = [
        Shard(0, 4, "127.0.0.1", 1, port, ["", "rdma_en3"], "127.0.0.1") for port in free_ports(3)
    ]
    starts = [replace(start_order("", rank=rank), shards=shards) for rank in range(3)]
    with ThreadPoolExecutor(3) as ranks:
        gathered = [ring._group for ring in ranks.map(Ring, starts)]
    assert gathered == [bytes([0, 255, 1, 255, 2, 255])] * 3
    assert seen[1] == ({"strict": True, "backend": "jaccl"}, [None, "rdma_en3"], "127.0.0.1:1")
