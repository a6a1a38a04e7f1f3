"""Compiles a grammar in a process of its own, before the runner does.

llguidance limits most of its work, but a long chain of references overflows its stack, and that
would end every stream. This file is also that process's script.
"""

import ctypes
import functools
import resource
import subprocess
import sys
import threading

from llguidance import LLMatcher

_CPU_SECONDS = 2
# Smaller than the runner's, so that what passes here is safe there.
_STACK_BYTES = 2 << 20
_PR_SET_DUMPABLE = 4


@functools.lru_cache(maxsize=32)  # A client that is rejected often tries again.
def flaw(grammar: str) -> str:
    """Why the grammar cannot be used, or nothing."""
    trial = subprocess.run(
        [sys.executable, "-I", __file__],
        input=grammar.encode(errors="replace"),
        capture_output=True,
        check=False,
    )
    return "it is too complex" if trial.returncode else trial.stdout.decode().strip()


def _compile() -> None:
    error = LLMatcher.validate_grammar(sys.stdin.buffer.read().decode())
    # The rest quotes the grammar, which is not what the client wrote.
    sys.stdout.buffer.write(
        error.partition("\n   ")[0].partition(": ")[2].encode() or error.encode()
    )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # Where dumps are piped to a crash reporter, that limit is void.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=_compile).start()
