"""Builds the CPU kernels and llama.cpp for an architecture, into a zip file.

prebuild.sh runs it with the Python to build for, and with that architecture's MLX on the path.
"""

import re
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from pathlib import Path

from exo_kernels import build, cpu, toolchain
from exo_llama import build as llama

# What Ubuntu 22.04 has, the oldest system that MLX runs on.
_NEWEST = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}
# Since glibc 2.38, strtol and sscanf mean new symbols. This keeps the old ones, on any host.
_OLD_SYMBOLS = """#include <features.h>
#undef __GLIBC_USE_C2X_STRTOL
#undef __GLIBC_USE_C23_STRTOL
"""
# exo_llama.build checks the processor for these.
_LLAMA_INSTRUCTIONS = {
    "x86_64": {f"GGML_{name}": "ON" for name in ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C")},
    "aarch64": {"GGML_CPU_ARM_ARCH": "armv8.2-a+dotprod+fp16"},
}


def main(machine: str, gcc: str, cache: Path, archive: Path) -> None:
    # No folder of this computer gets into a library.
    hidden = [f"-ffile-prefix-map={folder}=." for folder in (cache, build.SOURCES, sys.prefix)]
    built = [("exo_kernels", each) for each in _kernels(machine, (gcc, "-s", *hidden), cache)]
    built.append(("exo_llama", _llama(machine, gcc, f"-s {hidden[0]}", cache)))
    with zipfile.ZipFile(archive, "w") as libraries:
        for package, library in built:
            _check_needs(library)
            entry = zipfile.ZipInfo(f"{package}/prebuilt/{library.name}")  # Without a date.
            libraries.writestr(entry, library.read_bytes(), zipfile.ZIP_DEFLATED)


def _kernels(machine: str, compiler: tuple[str, ...], cache: Path) -> Iterator[Path]:
    abi = f"cpython-{sysconfig.get_config_var('py_version_nodot')}-{machine}-linux-gnu"
    headers = toolchain.python_headers()  # They describe the same ABI on both architectures.
    for target in cpu.TARGETS:
        if ("asimd" in target.features) == (machine == "aarch64"):
            library = cache / build.library_name(target, abi)
            if not library.exists():
                print(f"compiling the kernels for {target.name}", file=sys.stderr)
                build.compile_to(library, target, toolchain.Compiler(compiler), headers)
            yield library


def _llama(machine: str, gcc: str, flags: str, cache: Path) -> Path:
    if not (header := cache / "old_symbols.h").exists():
        header.write_text(_OLD_SYMBOLS)
    flags += f" -include {header}"
    settings = _LLAMA_INSTRUCTIONS[machine] | {
        "GGML_NATIVE": "OFF",
        "GGML_OPENMP": "OFF",  # Its library comes with a compiler.
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": machine,
        "CMAKE_C_COMPILER": gcc.replace("g++", "gcc"),
        "CMAKE_CXX_COMPILER": gcc,
        "CMAKE_C_FLAGS": flags,
        "CMAKE_CXX_FLAGS": flags,
    }
    (tree := cache / "llama.cpp").mkdir(exist_ok=True)
    return llama.compile_in(tree, cache.parent, "none", settings)


def _check_needs(library: Path) -> None:
    symbols = subprocess.check_output(["readelf", "--wide", "--dyn-syms", library], text=True)
    for symbol, family, version in re.findall(r"(\S+)@(GLIBC|GLIBCXX|CXXABI)_([\d.]+)", symbols):
        if tuple(map(int, version.split("."))) > _NEWEST[family]:
            sys.exit(f"{library.name} needs {symbol} of {family} {version}: build on Debian 12")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
