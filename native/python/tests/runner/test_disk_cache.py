"""A long prompt survives its runner, on a disk that shows nothing of it."""

import functools
from pathlib import Path
from unittest import mock

import pytest
import rig
import tiny
from lora import write_adapter
from msgspec.structs import replace
from rig import OneRank, job, overlapping, tokens_of

from exo_runner.engines.kv_transfer.disk import Disk
from exo_runner.protocol.messages import AdapterName, Cancel, DiskCache
from exo_runner.scheduler import disk_cache

LONG = "".join(chr(97 + n * n % 26) for n in range(1330))
# Of a chat with it, which has 18 tokens more.
STORED = 1312


@pytest.fixture
def cache(tmp_path):
    return DiskCache(str(tmp_path / "kv"), 1 << 30, "secret")


@pytest.fixture(autouse=True)
def _without_delay(monkeypatch):
    """Blocks are on disk by the time that the next runner looks."""
    write = Disk.write
    monkeypatch.setattr(Disk, "write", lambda disk, *a: (write(disk, *a), disk.flush()))


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return functools.cache(lambda family: tiny.write_model(tmp_path_factory.mktemp("m"), family))


def afresh(folder, cache, content=LONG, cuts=(), **prompt):
    """A new runner's answer, and how much of its prompt was cached."""
    with overlapping(folder, cuts, prefix_cache=True, disk_cache=cache) as rank:
        outputs = rank.answer(job(content, max_tokens=6, **prompt))
    return tokens_of(outputs), outputs[-1].finish.cached_tokens or 0


def files(cache):
    return sorted(Path(cache.dir).glob("*/*"), key=lambda path: -path.stat().st_mtime_ns)


# Plain KV, a sliding window, a recurrence, and latent attention.
@pytest.mark.parametrize(
    ("family", "cuts"),
    [("llama", ()), ("llama", (1,)), ("mistral", (2,)), ("qwen3_5", ()), ("deepseek_v3", ())],
)
def test_a_new_runner_goes_on_from_the_disk(folder_of, cache, family, cuts):
    folder, longer = folder_of(family), LONG + "And more." * 30
    answer, cached = afresh(folder, cache, cuts=cuts)
    assert cached == 0
    assert afresh(folder, cache, cuts=cuts) == (answer, STORED)
    assert afresh(folder, cache, longer, cuts) == (afresh(folder, None, longer)[0], STORED)


def test_another_key_or_secret_finds_nothing_and_nothing_short_is_stored(folder_of, cache):
    folder = folder_of("llama")
    afresh(folder, cache)
    stored = files(cache)
    afresh(folder, cache, LONG[1:900])
    afresh(folder, cache, LONG[1:], no_prefix_cache=True)
    assert files(cache) == stored
    assert afresh(folder, cache, cache_salt="another key")[1] == 0
    assert afresh(folder, replace(cache, secret="another node"))[1] == 0


def test_each_adapter_finds_only_its_own(folder_of, cache, tmp_path):
    folder = folder_of("llama")
    first, second = (write_adapter(folder, tmp_path / str(seed), seed) for seed in (1, 2))

    def cached_with(adapter):
        asked = replace(job(LONG, max_tokens=1, adapter=AdapterName("a")), adapter_dir=str(adapter))
        rank = OneRank(folder, prefix_cache=True, disk_cache=cache)
        return rank.answer(asked)[-1].finish.cached_tokens or 0

    assert list(map(cached_with, [first, second, first])) == [0, 0, STORED]
    assert afresh(folder, cache)[1] == 0


@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_ranks_pass_each_other_the_layers_that_have_moved(folder_of, cache, monkeypatch, family):
    def on_nodes(*nodes):
        """Each rank has the disk of a node of its own."""
        start = rig.start_command

        def moved(folder, cuts=(), rank=0, ports=None, **changes):
            own = replace(cache, dir=f"{cache.dir}-{nodes[rank]}", secret=nodes[rank])
            return start(folder, cuts, rank, ports, **changes | {"disk_cache": own})

        return mock.patch.object(rig, "start_command", moved)

    monkeypatch.setattr(disk_cache, "_STEP_BYTES", 1)
    folder = folder_of(family)
    with on_nodes("a", "b"):
        answer, _ = afresh(folder, cache, cuts=(1,))
    with on_nodes("b", "c", "a"):
        assert afresh(folder, cache, cuts=(2, 3)) == (answer, STORED)
    with on_nodes("b", "c"):
        assert afresh(folder, cache, cuts=(1,)) == (answer, 0)


def test_the_files_look_random(folder_of, cache):
    afresh(folder_of("llama"), cache)
    for data in (path.read_bytes() for path in files(cache)):
        assert b"slot" not in data
        assert max(map(data.count, range(256))) < 2 * len(data) / 256


@pytest.mark.parametrize(("family", "kept"), [("llama", 512), ("qwen3_5", 0)])
def test_a_damaged_block_is_computed_and_stored_again(folder_of, cache, family, kept):
    folder = folder_of(family)
    answer, _ = afresh(folder, cache)
    third = files(cache)[2]
    third.write_bytes(third.read_bytes()[:-9])
    assert afresh(folder, cache) == (answer, kept)
    assert afresh(folder, cache) == (answer, STORED)


def test_the_least_recent_prompt_loses_its_end_first(folder_of, cache):
    folder = folder_of("llama")
    afresh(folder, cache)
    cache = replace(cache, bytes=int(1.5 * sum(path.stat().st_size for path in files(cache))))
    afresh(folder, cache, "x" + LONG)
    assert sum(path.stat().st_size for path in files(cache)) <= cache.bytes
    assert afresh(folder, cache, "x" + LONG)[1] == STORED
    assert afresh(folder, cache)[1] == 512


def test_a_request_may_be_cancelled_at_any_step_of_loading(folder_of, cache):
    folder = folder_of("llama")
    answer, _ = afresh(folder, cache)
    for steps in range(5):
        rank, count = OneRank(folder, prefix_cache=True, disk_cache=cache), iter(range(99))
        rank.run(job(LONG, max_tokens=6), until=lambda: next(count) == steps)  # noqa: B023
        rank.run(Cancel("r", 1))
        assert tokens_of(rank.answer(job(LONG, max_tokens=6, attempt=2))) == answer
        assert not rank.engine.connector._receivers


def test_a_write_that_fails_leaves_no_file(folder_of, cache):
    with mock.patch.object(Path, "replace", side_effect=OSError("no space left")):
        afresh(folder_of("llama"), cache)
    assert not files(cache)


def test_a_disk_that_cannot_be_written_costs_no_answer(folder_of, cache, tmp_path, capfd):
    (tmp_path / "kv").write_text("not a folder")
    assert afresh(folder_of("llama"), cache) == afresh(folder_of("llama"), None)
    assert capfd.readouterr().err.count("cannot write to the disk cache") == 1
