import contextlib
import json
import os
import queue
import socket
import ssl
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import mlx.core as mx
import pytest
from msgspec.structs import replace
from rig import start_command
from splits import free_ports

from exo_runner.distributed import connections, tls
from exo_runner.distributed.channel import Channel
from exo_runner.engines.mlx import groups, tensors
from exo_runner.protocol.errors import PeerLostError
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.ranks import AllGatherPart, Step

PATIENCE = 120


def connecting(rank, ports, *callbacks):
    result, start = Future(), start_command("", range(1, len(ports)), rank, ports)
    connect = threading.Thread(target=lambda: result.set_result(Channel(start, *callbacks)))
    connect.daemon = True
    connect.start()
    return result


def ring(size):
    ports = free_ports(size)
    return [each.result(PATIENCE) for each in [connecting(rank, ports) for rank in range(size)]]


def dial(port):
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), PATIENCE)
        time.sleep(0.01)


class Relay:
    """Stands between rank 0 and rank 1, keeps what passes, and can flip a bit of it."""

    def __init__(self):
        self.seen, self.flipping = bytearray(), False
        first, second, own = free_ports(3)
        listener = socket.create_server(("127.0.0.1", own))
        threading.Thread(target=self._accept, args=[listener, second], daemon=True).start()
        ends = connecting(0, [first, own]), connecting(1, [first, second])
        self.channels = [each.result(PATIENCE) for each in ends]

    def _accept(self, listener, port):
        with listener:
            for _ in connections.Use:
                pair = listener.accept()[0], dial(port)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := bytearray(source.recv(1 << 16)):
                data[-1] ^= self.flipping
                self.seen += data
                target.sendall(data)


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16])
def test_states_arrive_unchanged_and_count_as_progress_on_the_way(dtype):
    ports, progress = free_ports(2), Progress()
    second = connecting(1, ports, progress.advance)
    states = mx.random.normal((1, 1000, 3072)).astype(dtype)[:, 1:]
    connecting(0, ports).result(PATIENCE).send(Step(hidden=tensors.export(states)))
    arrived = tensors.array_of(second.result(PATIENCE).receive(PATIENCE)[0].hidden)
    assert arrived.dtype == dtype
    assert mx.array_equal(arrived, states)
    assert progress.count == states.nbytes >> 20


def test_frames_go_both_ways_and_one_for_rank_0_stops_nowhere_else():
    first, second, third = ring(3)
    first.send(AllGatherPart(b"back"), backwards=True)
    assert third.receive(PATIENCE)[0] == AllGatherPart(b"back")
    third.send(AllGatherPart(b"home"), backwards=True, to_rank_0=True)
    assert first.receive(PATIENCE)[0] == AllGatherPart(b"home")
    with pytest.raises(queue.Empty):
        second.receive(0)


@pytest.mark.parametrize("size", [2, 3])
def test_parts_larger_than_the_sockets_buffers_are_gathered_in_order(size):
    parts = [bytes([rank]) * (9 << 20) for rank in range(size)]

    def gather(channel):
        result = bytearray(len(parts[0]) * size)
        channel.collectives.all_gather(memoryview(parts[channel.rank]), memoryview(result))
        return result == b"".join(parts)

    with ThreadPoolExecutor(size) as ranks:
        assert all(ranks.map(gather, ring(size)))


def exchange(relay, data):
    """What rank 1 gets of a collective."""
    first, second = (channel.collectives for channel in relay.channels)
    first.shift(memoryview(data), memoryview(bytearray()))
    second.shift(memoryview(b""), memoryview(received := bytearray(len(data))))
    return received


def test_nothing_travels_in_the_clear_unless_the_cluster_is_open():
    relay, secret = Relay(), b"a hidden state" * 10
    relay.channels[0].send(AllGatherPart(secret))
    assert relay.channels[1].receive(PATIENCE)[0].data == exchange(relay, secret) == secret
    assert b"hidden" not in relay.seen
    for channel in relay.channels:
        channel.collectives.stop_encrypting()
    assert exchange(relay, secret) == secret
    assert secret in relay.seen


def test_a_flipped_bit_is_never_delivered():
    relay = Relay()
    relay.flipping = True
    relay.channels[0].send(AllGatherPart(bytes(100)))
    with pytest.raises(PeerLostError, match=r"rank 0.*DECRYPTION_FAILED"):
        relay.channels[1].receive(PATIENCE)
    with pytest.raises(PeerLostError, match="DECRYPTION_FAILED"):
        exchange(relay, bytes(100))


@pytest.mark.parametrize(
    ("secret", "generation", "rank"), [("guess", "g1", 1), ("ours", "g0", 1), ("ours", "g1", 0)]
)
def test_a_rank_turns_others_away_and_waits_for_its_own(secret, generation, rank):
    ports, lost = free_ports(2), Future()
    second = connecting(1, ports, lambda: None, lambda error: lost.done() or lost.set_result(error))
    _, context = tls.contexts(secret, generation)
    context.verify_mode = ssl.CERT_NONE
    with contextlib.suppress(OSError), context.wrap_socket(dial(ports[1])) as stranger:
        stranger.sendall(connections._greeting(rank, connections.Use.FORWARDS))
        assert stranger.recv(1) == b""

    first = connecting(0, ports).result(PATIENCE)
    first.send(Step(7))
    assert second.result(PATIENCE).receive(PATIENCE)[0].number == 7
    first._outgoing[False].close()
    assert "rank 0" in str(lost.result(PATIENCE))


def test_a_crowd_of_silent_callers_makes_way_for_the_rank(monkeypatch):
    monkeypatch.setattr(connections, "_MAX_CALLERS", 4)
    ports = free_ports(2)
    second = connecting(1, ports)
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(dial(ports[1])) for _ in range(10)]
        assert crowd[0].recv(1) == b""
        connecting(0, ports).result(PATIENCE)
        second.result(PATIENCE)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", ports[1]))


def test_a_rank_takes_no_listener_for_the_next_that_cannot_prove_it():
    ports, (context, _) = free_ports(2), tls.contexts("guess", "g1")
    context.verify_mode = ssl.CERT_NONE
    with socket.create_server(("127.0.0.1", ports[1])) as impostor:
        first = connecting(0, ports)
        with pytest.raises(OSError):  # noqa: PT011
            context.wrap_socket(impostor.accept()[0], server_side=True)
    connecting(1, ports).result(PATIENCE)
    first.result(PATIENCE)


def test_ranks_without_a_secret_do_not_connect():
    with pytest.raises(ValueError, match="no secret"):
        Channel(start_command("", [1], secret=""))


def test_jaccl_gets_its_settings_and_exchanges_addresses_over_the_channel(monkeypatch):
    seen, one_at_a_time = {}, threading.Lock()

    def init(*, all_gather_factory, **options):
        rank = int(os.environ["MLX_RANK"])
        devices = json.loads(Path(os.environ["MLX_IBV_DEVICES"]).read_text())
        seen[rank] = options, devices[0], os.environ["MLX_JACCL_COORDINATOR"]
        one_at_a_time.release()
        return all_gather_factory(rank, 3)(bytes([rank, 255]), 2)

    def join(channel):
        start = start_command("", [1, 2], channel.rank)
        rdma = {"ring_port": 1, "devices": ["", "rdma_en3"], "coordinator": "127.0.0.1"}
        start = replace(start, shards=[replace(shard, **rdma) for shard in start.shards])
        one_at_a_time.acquire()  # These ranks share their environment.
        return groups.join(start, channel, Progress())

    channels = ring(3)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(mx.distributed, "init", init)
    monkeypatch.setattr(groups, "MlxGroup", lambda group, _: group)
    with ThreadPoolExecutor(3) as ranks:
        assert list(ranks.map(join, channels)) == [bytes([0, 255, 1, 255, 2, 255])] * 3
    assert seen[1] == ({"strict": True, "backend": "jaccl"}, [None, "rdma_en3"], "127.0.0.1:1")
