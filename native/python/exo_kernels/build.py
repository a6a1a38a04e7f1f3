"""Compiles src/ into an extension module, once for each cache, and loads it."""

import contextlib
import fcntl
import hashlib
import importlib
import importlib.util
import os
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType

from . import cpu, toolchain
from .toolchain import Compiler, UnavailableError

SOURCES = Path(__file__).parent / "src"
_PREBUILT = Path(__file__).parent / "prebuilt"  # Only a release has it.
_MODULE = "exo_native"  # As NB_MODULE names it.
FLAGS = (
    "-std=c++20",
    "-fPIC",
    "-pthread",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-ffp-contract=off",  # Fusing at the compiler's whim would round one loop unlike another.
    "-DNDEBUG",
    "-DNB_DOMAIN=mlx",  # Shares the Python type of mx.array with MLX's own bindings.
)


def ensure(cache: Path, target: cpu.Target) -> Path:
    """The path of the library for `target`, compiled now unless it is prebuilt or in `cache`.

    Processes may share a cache: one compiles while the others wait, and none sees half a file.
    """
    if sys.platform != "linux":
        raise UnavailableError("the CPU kernels need Linux: on a Mac, use MLX's Metal backend")
    name = library_name(target, sysconfig.get_config_var("SOABI"))
    if (_PREBUILT / name).exists():
        return _PREBUILT / name
    library = cache / name
    with contextlib.suppress(OSError):
        os.utime(library)  # The node prunes those that have not been used for a while.
    try:
        if not library.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with Path(f"{library}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not library.exists():
                    compiler = toolchain.find_compiler()
                    compile_to(library, target, compiler, toolchain.python_headers())
    except OSError as error:
        raise UnavailableError(
            f"cannot build the CPU kernels ({error}): check that {cache} is writable and has room"
        ) from error
    return library


def load(library: Path) -> ModuleType:
    loader = ExtensionFileLoader(_MODULE, str(library))
    try:
        importlib.import_module("mlx.core")  # Brings in libmlx.so, wherever it is installed.
        module = importlib.util.module_from_spec(ModuleSpec(_MODULE, loader, origin=str(library)))
        loader.exec_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"cannot load the CPU kernels ({error}): delete {library} to compile them again"
        ) from error
    return module


def library_name(target: cpu.Target, python_abi: str) -> str:
    """Covers all that invalidates a build, except the compiler, which may be gone by now."""
    versions = [toolchain.package_version(name) for name in ("mlx", "nanobind")]
    settings = (versions, python_abi, FLAGS, target.flags)
    digest = hashlib.sha256(repr(settings).encode())
    for source in sorted(SOURCES.rglob("*.*")):
        digest.update(source.name.encode() + source.read_bytes())
    return f"{target.name}-{digest.hexdigest()[:16]}.so"


def compile_to(library: Path, target: cpu.Target, compiler: Compiler, python_headers: Path) -> None:
    mlx, nanobind = toolchain.package_folder("mlx"), toolchain.package_folder("nanobind")
    headers = [
        SOURCES,
        python_headers,
        mlx / "include",
        nanobind / "include",
        nanobind / "ext/robin_map/include",
    ]
    flags = [*FLAGS, *target.flags, *(f"-I{folder}" for folder in headers)]
    # Most of the compile time goes to the glue, and nearly none of the run time.
    glue = [
        nanobind / "src/nb_combined.cpp",
        *sorted(SOURCES.glob("bridge/*.cpp")),
        *sorted(SOURCES.glob("replay/*.cpp")),
    ]
    sources = [*glue, *sorted(set(SOURCES.rglob("*.cpp")) - set(glue))]

    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:

        def compile_one(source: Path) -> Path:
            compiled = Path(scratch, f"{source.parent.name}-{source.stem}.o")
            compiler.run(*flags, "-O1" if source in glue else "-O3", "-c", source, "-o", compiled)
            return compiled

        with ThreadPoolExecutor(cpu.usable_cores()) as pool:
            objects = list(pool.map(compile_one, sources))
        linked = Path(scratch, library.name)
        compiler.run("-shared", "-pthread", *objects, f"-L{mlx / 'lib'}", "-lmlx", "-o", linked)
        linked.replace(library)
