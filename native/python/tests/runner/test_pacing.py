import pytest

from exo_runner.pacing import ChunkSizer


@pytest.mark.parametrize(("tokens_a_second", "settled"), [(0.3, 8), (45, 40), (9000, 2048)])
def test_chunks_settle_at_about_a_second(tokens_a_second, settled):
    sizer = ChunkSizer()
    for _ in range(4):
        sizer.observe(sizer.size, sizer.size / tokens_a_second)
    sizer.observe(2, 0.5)  # The tail of a prompt changes nothing.
    assert sizer.size == settled
