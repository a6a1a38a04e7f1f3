"""Compiles a grammar in a process of its own, before the runner does.

llguidance limits most of its work, but a long chain of references overflows its stack, and that
would end every stream. So would its converter from GBNF, which takes minutes for such a chain.
This file is also that process's script.
"""

import ctypes
import functools
import os
import re
import resource
import subprocess
import sys
import threading
from collections.abc import Callable

from llguidance import LLMatcher
from llguidance.gbnf_to_lark import gbnf_to_lark

_CPU_SECONDS = 2
# Smaller than the runner's, so that what passes here is safe there.
_STACK_BYTES = 2 << 20
_PR_SET_DUMPABLE = 4
_UNREADABLE = 3


@functools.lru_cache(maxsize=32)  # A client that is rejected often tries again.
def flaw(grammar: str) -> str:
    """Why the grammar cannot be used, or nothing."""
    try:
        return _run("compile", grammar)
    except ValueError as error:
        return str(error)


@functools.lru_cache(maxsize=32)
def as_lark(gbnf: str) -> str:
    """Raises ValueError."""
    return _run("convert", gbnf)


def _run(task: str, grammar: str) -> str:
    trial = subprocess.run(
        [sys.executable, "-I", __file__, task],
        input=grammar.encode(errors="replace"),
        capture_output=True,
        check=False,
    )
    if trial.returncode:
        reason = trial.stdout.decode() if trial.returncode == _UNREADABLE else "it is too complex"
        raise ValueError(reason)
    return trial.stdout.decode().strip()


def _compile(grammar: str) -> str:
    error = LLMatcher.validate_grammar(grammar)
    # The rest quotes the grammar, which is not what the client wrote.
    summary = error.partition("\n   ")[0].partition(": ")[2] or error
    of_regex = re.search("(?m)^error:(.*)", error) if summary.endswith(":") else None
    # An error is cut at its end, where the reason is.
    summary = re.sub(r'^(invalid regex ".{60}).+(" \(in )', r"\1...\2", summary)
    return summary + of_regex[1] if of_regex else summary


def _serve(task: Callable[[str], str]) -> None:
    try:
        reply, status = task(sys.stdin.buffer.read().decode()), 0
    except Exception as error:  # The converter from GBNF raises plain ones.
        reply, status = str(error).partition("\n")[0], _UNREADABLE
    sys.stdout.buffer.write(reply.encode())
    sys.stdout.flush()
    os._exit(status)  # A thread cannot exit otherwise.


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # Where dumps are piped to a crash reporter, that limit is void.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    threading.stack_size(_STACK_BYTES)
    tasks = {"compile": _compile, "convert": gbnf_to_lark}
    threading.Thread(target=_serve, args=[tasks[sys.argv[1]]]).start()
