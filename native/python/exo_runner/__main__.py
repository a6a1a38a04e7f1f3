"""Imports everything first and reads its orders second, so that a spare process starts at once."""

import argparse
import contextlib
import importlib
import os
import resource
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from .links import PeerLostError
from .protocol.node import Node


def main(package: str = "exo_runner") -> NoReturn:
    """Runs `serve` of the package's module `rank`."""
    parser = argparse.ArgumentParser(prog=f"python -m {package}", description="started by exo")
    parser.add_argument("--device", choices=["cpu", "gpu"], required=True)
    parser.add_argument("--kernel-cache", type=Path, help="use the CPU kernels, built here")
    arguments = parser.parse_args()

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would put prompts on the disk.

    # The libraries read these as they are imported.
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    if arguments.device == "cpu" and sys.platform == "linux":
        # Inherited by every thread. One that wakes then waits its turn, and interrupts no kernel.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    node = Node(orders=os.fdopen(3, "rb"), reports=os.fdopen(4, "wb"))
    try:
        rank = importlib.import_module(f"{package}.rank")
        rank.serve(node, on_gpu=arguments.device == "gpu", kernel_cache=arguments.kernel_cache)
    except Exception as error:
        lost_peer = isinstance(error, PeerLostError) or any(
            tag in str(error) for tag in ("[ring]", "[jaccl]")
        )
        if not lost_peer:
            traceback.print_exc()
        node.report_failure(f"{type(error).__name__}: {error}", ring=lost_peer)
    finally:
        os._exit(1)  # An orderly exit would wait for MLX's threads, which may be stuck.


if __name__ == "__main__":
    main()
