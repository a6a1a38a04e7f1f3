"""Checks the kernels for every instruction set. Runs on x86-64 Linux, without MLX."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from exo_kernels import build, cpu
from exo_kernels.toolchain import Compiler

HERE = Path(__file__).parent
TARGETS = {target.name: target for target in cpu.TARGETS}
ARM_PROCESSORS = {"neon": "cortex-a53", "neon-dotprod": "neoverse-n1", "neon-i8mm": "max"}
ARM, NATIVE = Compiler(("aarch64-linux-gnu-g++",)), Compiler(("g++",))
SOURCES = [HERE / "check.cpp", build.SOURCES / "pool.cpp", *build.SOURCES.glob("kernels/*.cpp")]
FLAGS = [*build.FLAGS, "-O3", f"-I{build.SOURCES}"]


def compile_check(compiler, flags, scratch):
    """Only the products differ between the targets of one width, which share the rest."""

    def compile_one(source):
        compiled = scratch / f"{compiler}-{'-mavx512f' in flags}-{source.stem}.o"
        if source.stem.endswith("_matmul") or not compiled.exists():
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

    for name, processor in ARM_PROCESSORS.items():
        check(f"{name}, emulated", ARM, TARGETS[name].flags, "qemu-aarch64", "-cpu", processor)
    # The oldest first, since what it compiles has to run here. QEMU emulates none of these.
    here = cpu.supported_targets()
    for name in ("avx-vnni", "avx512-vnni", "avx512-bf16", "amx"):
        flags = TARGETS[name].flags
        if TARGETS[name] in here:
            check(name, NATIVE, flags)
            continue
        if name == "avx-vnni":
            software = [*cpu.AVX2.flags, "-include", HERE / "software_vnni.h"]
            check(f"{name}, in software", NATIVE, software)
        elif name == "amx" and cpu.AVX512_BF16 in here:
            check(f"{name}, in software", NATIVE, [*flags, "-include", HERE / "software_tiles.h"])
        compile_check(NATIVE, flags, scratch)
        print(f"{name}: compiles")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
