"""Checks the kernels for processors other than this one. Runs on x86-64 Linux, without MLX."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exo_kernels import build, cpu
from exo_kernels.toolchain import Compiler

HERE = Path(__file__).parent
TARGETS = {target.name: target.flags for target in cpu.TARGETS}
ARM, NATIVE = Compiler(("aarch64-linux-gnu-g++",)), Compiler(("g++",))
SOURCES = [HERE / "check.cpp", build.SOURCES / "pool.cpp", *build.SOURCES.glob("kernels/*.cpp")]
FLAGS = [*build.FLAGS, "-O3", f"-I{build.SOURCES}"]


def compile_check(compiler, flags, scratch):
    """Only the integer product differs between the targets of a compiler, which share the rest."""

    def compile_one(source):
        compiled = scratch / f"{compiler}-{source.stem}.o"
        if source.stem in ("integer_matmul", "rounding") or not compiled.exists():
            level = ["-O1"] if source.parent == HERE else []
            compiler.run(*FLAGS, *level, *flags, "-c", source, "-o", compiled)
        return compiled

    with ThreadPoolExecutor(cpu.usable_cores()) as pool:
        objects = list(pool.map(compile_one, SOURCES))
    compiler.run("-static", "-pthread", *objects, "-o", scratch / "check")
    return scratch / "check"


def main(scratch):
    def check(label, compiler, flags, *emulator):
        print(f"{label}: ", end="", flush=True)
        program = compile_check(compiler, flags, scratch)
        if subprocess.run([*emulator, program]).returncode != 0:
            sys.exit(1)

    check("neon", ARM, TARGETS["neon"], "qemu-aarch64", "-cpu", "cortex-a53")
    check("neon-dotprod", ARM, TARGETS["neon-dotprod"], "qemu-aarch64", "-cpu", "neoverse-n1")
    software = ["-include", HERE / "software_vnni.h"]
    check("vnni, in software", NATIVE, [*TARGETS["avx2"], *software])
    for name in ("avx-vnni", "avx512-vnni"):
        compile_check(NATIVE, TARGETS[name], scratch)
        print(f"{name}: compiles")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
