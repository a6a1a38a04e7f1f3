"""Keeps the names of the heavy operations that no kernel took, and warns of each once."""

import sys
import threading

_lock = threading.Lock()
_names: frozenset[str] = frozenset()


def names() -> list[str]:
    return sorted(_names)


def record(name: str, warning: str) -> None:
    global _names
    with _lock:
        if name in _names:
            return
        _names |= {name}  # A new set, so that readers need no lock.
    sys.stderr.write(f"warning: {warning}\n")


def record_operation(name: str, reason: str) -> None:
    record(name, f"{name} runs on stock MLX, which is many times slower, because {reason}")
