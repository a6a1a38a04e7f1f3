"""Finds what a build needs, and says how to get whatever is missing."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

# MLX's headers wait on atomics, which came later than the -std=c++20 flag did.
_CXX20_PROBE = """
#include <version>
#ifndef __cpp_lib_atomic_wait
#error
#endif
"""


class UnavailableError(Exception):
    """The kernels cannot be built or loaded. The message gives the cause and its fix."""


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]

    def __str__(self) -> str:
        return shlex.join(self.command)

    def accepts(self, source: str) -> bool:
        command = [*self.command, "-std=c++20", "-fsyntax-only", "-x", "c++", "-"]
        return subprocess.run(command, input=source.encode(), capture_output=True).returncode == 0

    def run(self, *arguments: str | Path) -> None:
        done = subprocess.run(
            [*self.command, *arguments], capture_output=True, text=True, errors="replace"
        )
        if done.returncode != 0:
            lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[-1])
            raise UnavailableError(
                f"{self} could not compile the CPU kernels ({cause}): set CXX to another compiler"
            )


def find_compiler() -> Compiler:
    """The compiler that CXX names, or else the first on PATH that is new enough."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    if chosen and not shutil.which(chosen[0]):
        raise UnavailableError(
            f"CXX names {chosen[0]}, which was not found: unset it, or point it at a C++ compiler"
        )
    commands = [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]
    found = [Compiler(tuple(command)) for command in commands if shutil.which(command[0])]
    if not found:
        raise UnavailableError(
            "no C++ compiler was found: install one (`apt install g++`, `dnf install gcc-c++`), "
            "or set CXX"
        )
    for compiler in found:
        if compiler.accepts(_CXX20_PROBE):
            return compiler
    raise UnavailableError(
        f"{found[0]} is too old for C++20: install g++ 11 or newer, and set CXX to it"
    )


def python_headers() -> Path:
    folder = Path(sysconfig.get_path("include"))
    if not (folder / "Python.h").is_file():
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise UnavailableError(
            f"Python.h is not in {folder}: install Python's headers "
            f"(`apt install python{version}-dev`, `dnf install python{version}-devel`)"
        )
    return folder


def package_version(name: str) -> str:
    return _distribution(name).version


def package_folder(name: str) -> Path:
    return Path(str(_distribution(name).locate_file(name)))


def _distribution(name: str) -> importlib.metadata.Distribution:
    try:
        return importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        raise UnavailableError(
            f"the Python package {name} is missing: install it for {sys.executable}"
        ) from None
