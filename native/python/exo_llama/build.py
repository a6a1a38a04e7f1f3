"""Compiles llama.cpp and src/ into one shared library, once for each cache.

The cache has two stages. A build tree keeps the objects for one pinned source, compiler, processor
and GPU, so that an edit compiles only what it touches, and an interrupted build goes on. A finished
library is copied out of it, to a folder named after all that went into it.
"""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from exo_kernels.cpu import usable_cores

from . import hooks, upstream
from .toolchain import BuildError, find_compiler, report

GPUS = ("none", "metal", "cuda", "vulkan")

_PACKAGE = Path(__file__).parent
_LIBRARY = "libexo_llama.dylib" if sys.platform == "darwin" else "libexo_llama.so"
# Only a release has it, for computers without a compiler. It needs one of these sets of features.
_PREBUILT = _PACKAGE / "prebuilt" / _LIBRARY
_PREBUILT_NEEDS = ({"avx2", "bmi2", "fma", "f16c"}, {"asimddp", "asimdhp"})
_VECTOR_FEATURE = re.compile(r"sse|avx|amx|fma|f16c|bmi|gfni|asimd|sve|sme|i8mm|bf16")
_BYTES_PER_JOB = 2 << 30  # What the largest files take to compile.
_REPORT_SECONDS = 15


def path(cache: Path, gpu: str) -> Path:
    """Where the library is, once it is built. The compiler has no say: it may be gone by now."""
    recipe = [_PACKAGE / name for name in ("CMakeLists.txt", "upstream.py", "hooks.py")]
    files = [(file.name, file.read_bytes()) for file in (*recipe, *_own_sources())]
    return cache.absolute() / f"{gpu}-{_key(_processor(), files)}" / _LIBRARY


def ensure(cache: Path, gpu: str) -> Path:
    """The path of the library, compiled now unless `cache` holds it.

    Processes may share a cache: one compiles while the others wait, and none sees half a file.
    """
    library = path(cache, gpu)
    if library.exists():
        return library
    try:
        compiler = find_compiler()
    except BuildError:
        if gpu != "none" or not _can_use_prebuilt():
            raise
        report("using the build for any processor; with g++, exo compiles one for this one")
        return _PREBUILT
    cache = cache.absolute()
    # CMake remembers where its tools are, and those of an older environment may be gone.
    tools = compiler, sysconfig.get_path("scripts")
    tree = cache / f"tree-{gpu}-{_key(_processor(), upstream.SHA256, tools)}"
    try:
        tree.mkdir(parents=True, exist_ok=True)
        with (tree / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                report("waiting for another build")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _publish(compile_in(tree, cache, gpu, {}), library)
    except OSError as error:
        raise BuildError(
            f"cannot build llama.cpp ({error}): check that {cache} is writable and has room"
        ) from error
    return library


def _can_use_prebuilt() -> bool:
    return _PREBUILT.exists() and any(needs <= set(_processor()) for needs in _PREBUILT_NEEDS)


def _own_sources() -> list[Path]:
    return sorted(file for file in (_PACKAGE / "src").iterdir() if file.suffix in (".cpp", ".h"))


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _processor() -> list[str]:
    """What decides the instructions that a native build uses."""
    if sys.platform == "darwin":
        return [subprocess.getoutput("/usr/sbin/sysctl -n machdep.cpu.brand_string")]
    facts: set[str] = set()
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        name, _, value = (part.strip() for part in line.partition(":"))
        if name in ("flags", "Features"):
            facts.update(filter(_VECTOR_FEATURE.search, value.split()))
        elif name in ("vendor_id", "cpu family", "model", "CPU part"):
            facts.add(f"{name} {value}")
    return [platform.machine(), *sorted(facts)]


def _update_sources(archive: Path, tree: Path) -> None:
    with tempfile.TemporaryDirectory(dir=tree) as scratch:
        fresh = Path(scratch)
        upstream.unpack(archive, fresh / "llama.cpp")
        hooks.insert(fresh / "llama.cpp")
        (fresh / "src").mkdir()
        for source in _own_sources():
            shutil.copyfile(source, fresh / "src" / source.name)
        shutil.copyfile(_PACKAGE / "CMakeLists.txt", fresh / "CMakeLists.txt")
        mirror(fresh, tree / "source")


def mirror(fresh: Path, kept: Path) -> None:
    """Makes `kept` equal `fresh`. Files that are equal keep their times, which Ninja goes by."""
    names = {file.relative_to(fresh) for file in fresh.rglob("*") if file.is_file()}
    for file in list(kept.rglob("*")):
        if file.is_file() and file.relative_to(kept) not in names:
            file.unlink()
    for name in names:
        content, file = (fresh / name).read_bytes(), kept / name
        if not file.exists() or file.read_bytes() != content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)


def compile_in(tree: Path, cache: Path, gpu: str, settings: dict[str, str]) -> Path:
    """Brings a build tree up to date, with further settings for CMake, and returns its library."""
    _update_sources(upstream.fetch(cache), tree)
    tools, build = Path(sysconfig.get_path("scripts")), tree / "build"
    if not (build / "build.ninja").exists():
        shutil.rmtree(build, ignore_errors=True)  # CMake would remember what it did not find.
    report("compiling, once; this takes a few minutes" + ("" if gpu == "none" else " or more"))
    options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={tools / 'ninja'}", f"-DEXO_GPU={gpu}"]
    options += [f"-D{name}={value}" for name, value in ({"GGML_NATIVE": "ON"} | settings).items()]
    _run(tree, tools / "cmake", "-S", tree / "source", "-B", build, *options)
    _run(tree, tools / "ninja", "-C", build, "-j", str(_jobs()), "exo_llama")
    return build / _LIBRARY


def _jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(usable_cores(), memory // _BYTES_PER_JOB))


def _run(tree: Path, *command: str | Path) -> None:
    """Runs a step of the build. Its output goes to a log, and its progress to the node."""
    environment = os.environ | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "NINJA_STATUS": "[%f/%t] ",
        "GIT_CEILING_DIRECTORIES": str(tree),  # Or a repository above would name the version.
    }
    log, lines, reported = tree / "build.log", [], time.monotonic()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", env=environment
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            steps = re.match(r"\[(\d+)/(\d+)\] ", line)
            if steps and time.monotonic() - reported > _REPORT_SECONDS:
                report(f"compiled {steps[1]} of {steps[2]} files")
                reported = time.monotonic()
    log.write_text("".join(lines))
    if process.returncode != 0:
        raise BuildError(f"llama.cpp did not compile ({first_error(lines)}); see {log}")


def first_error(lines: list[str]) -> str:
    """The cause in a build's output. CMake puts it on the lines after its heading."""
    for number, line in enumerate(lines):
        if line.startswith("CMake Error"):
            return " ".join("".join(lines[number + 1 : number + 3]).split()) or line.strip()
        if re.search(r"\berror\b ?:|undefined reference", line):
            return line.strip()[-300:]
    return lines[-1].strip() if lines else "no output"


def _publish(built: Path, library: Path) -> None:
    library.parent.mkdir(exist_ok=True)
    partial = library.with_suffix(f".{os.getpid()}")
    shutil.copy(built, partial)
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.replace(library)
