"""The test plays the other rank. tests/splitting/test_tensor.py has real rings."""

import socket
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest


@pytest.fixture
def ends():
    """Our sockets to the previous and the next rank, then that rank's ends of them."""
    (previous, sends), (following, receives) = socket.socketpair(), socket.socketpair()
    with previous, following, sends, receives:
        yield previous, following, sends, receives


def test_parts_larger_than_the_sockets_buffers_cross(kernels, ends):
    previous, following, sends, receives = ends
    ours, theirs = mx.random.normal((300, 1001)).T, mx.random.normal((1001, 300))

    def other_rank(data):
        sends.sendall(data)
        return receives.recv(len(data), socket.MSG_WAITALL)

    with ThreadPoolExecutor() as pool:
        heard = pool.submit(other_rank, np.array(theirs).tobytes())
        total = kernels.ring_sum(ours, previous.fileno(), following.fileno(), 1, 2)
        mx.eval(total)
    assert mx.array_equal(total, ours + theirs)
    assert heard.result() == np.array(ours).tobytes()


def test_a_lost_rank_ends_the_wait_and_breaks_the_ring_for_good(kernels, ends):
    previous, following, sends, _ = ends
    sends.close()
    mx.eval(kernels.ring_sum(mx.ones((1, 8)), previous.fileno(), following.fileno(), 0, 2))
    with pytest.raises(BrokenPipeError):
        following.send(b"x")
