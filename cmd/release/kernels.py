"""Builds the CPU kernels for each instruction set of an architecture, into a zip file.

kernels.sh runs it with the Python to build for, and with that architecture's MLX on the path.
"""

import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from exo_kernels import build, cpu, toolchain

# What Ubuntu 22.04 has, the oldest system that MLX runs on.
_NEWEST = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}


def main(machine: str, gcc: str, cache: Path, archive: Path) -> None:
    folders = (cache, build.SOURCES, sys.prefix)
    compiler = toolchain.Compiler((gcc, "-s", *(f"-ffile-prefix-map={each}=." for each in folders)))
    abi = f"cpython-{sysconfig.get_config_var('py_version_nodot')}-{machine}-linux-gnu"
    with zipfile.ZipFile(archive, "w") as libraries:
        for target in cpu.TARGETS:
            if ("asimd" in target.features) != (machine == "aarch64"):
                continue
            library = cache / build.library_name(target, abi)
            if not library.exists():
                print(f"compiling the kernels for {target.name}", file=sys.stderr)
                # Python's headers describe the same ABI on both architectures.
                build.compile_to(library, target, compiler, toolchain.python_headers())
            _check_needs(library)
            entry = zipfile.ZipInfo(library.name)  # Without a date.
            libraries.writestr(entry, library.read_bytes(), zipfile.ZIP_DEFLATED)


def _check_needs(library: Path) -> None:
    symbols = subprocess.check_output(["readelf", "--wide", "--dyn-syms", library], text=True)
    for symbol, family, version in re.findall(r"(\S+)@(GLIBC|GLIBCXX|CXXABI)_([\d.]+)", symbols):
        if tuple(map(int, version.split("."))) > _NEWEST[family]:
            sys.exit(f"{library.name} needs {symbol} of {family} {version}, which is too new")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
