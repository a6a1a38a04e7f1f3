import os
import shutil
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import exo_kernels
from exo_kernels import UnavailableError, build, cpu, native


def run_build_without_a_compiler(cache):
    return subprocess.run(
        [sys.executable, "-m", "exo_kernels", "build", "--cache", cache],
        cwd=Path(exo_kernels.__file__).parent.parent,
        env=os.environ | {"PATH": "", "CXX": ""},
        capture_output=True,
        text=True,
    )


def test_a_missing_compiler_gives_one_message_with_the_fix(tmp_path):
    done = run_build_without_a_compiler(tmp_path)
    assert done.returncode == 1
    [message] = done.stderr.splitlines()
    assert "no C++ compiler" in message
    assert "apt install g++" in message


def test_a_cached_build_needs_no_compiler(kernel_cache):
    build.ensure(kernel_cache, cpu.best_target())
    done = run_build_without_a_compiler(kernel_cache)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("/nowhere/g++", "CXX names /nowhere/g++, which was not found"),
        ("false", "false is too old for C++20"),
        ("sh -c 'test $1 = -fsyntax-only || { echo error: no room >&2; false; }'", "no room)"),
    ],
    ids=["missing", "old", "failing"],
)
def test_an_unusable_compiler_installs_nothing(tmp_path, monkeypatch, compiler, cause):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(UnavailableError) as raised:
        exo_kernels.install(tmp_path, 0)
    assert cause in str(raised.value)
    assert native.kernels is None
    assert [path.suffix for path in tmp_path.iterdir()] == [".lock"]


def test_missing_python_headers_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    with pytest.raises(UnavailableError, match=r"Python\.h is not in .*-dev"):
        exo_kernels.install(tmp_path, 0)


def test_an_unusable_cache_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UnavailableError, match="is writable"):
        exo_kernels.install(tmp_path / "file", 0)


def test_a_damaged_build_is_named(tmp_path):
    library = tmp_path / "damaged.so"
    library.touch()
    with pytest.raises(UnavailableError, match=r"delete .*damaged\.so"):
        build.load(library)


@pytest.fixture
def compiled(monkeypatch):
    """The libraries that a stand-in for the compiler has made."""
    libraries = []

    def compile_slowly(library, *_):
        libraries.append(library)
        time.sleep(0.05)
        library.touch()

    monkeypatch.setattr(build, "compile_to", compile_slowly)
    return libraries


def test_concurrent_builds_compile_once(tmp_path, compiled):
    with ThreadPoolExecutor(4) as threads:
        libraries = set(threads.map(lambda _: build.ensure(tmp_path, cpu.PORTABLE), range(4)))
    assert compiled == list(libraries)


def test_other_sources_or_features_get_their_own_build(tmp_path, monkeypatch, compiled):
    sources = shutil.copytree(build.SOURCES, tmp_path / "src")
    build.ensure(tmp_path, cpu.PORTABLE)
    monkeypatch.setattr(build, "SOURCES", sources)
    build.ensure(tmp_path, cpu.PORTABLE)
    assert len(compiled) == 1

    build.ensure(tmp_path, cpu.AVX2)
    (sources / "simd/simd.h").write_text("// Edited.")
    build.ensure(tmp_path, cpu.PORTABLE)
    assert len(compiled) == 3


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, 8),
        ("0::/a", {"a/cpu.max": "max 100000"}, 8),
        ("0::/a", {"a/cpu.max": "6400000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_usable_cores_obey_affinity_and_cgroups(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu.usable_cores(tmp_path) == cores


def test_a_mac_is_told_that_the_kernels_need_linux(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.delattr(os, "sched_getaffinity")
    with pytest.raises(UnavailableError, match="need Linux"):
        exo_kernels.install(tmp_path, 0)
