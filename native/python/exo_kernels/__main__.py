"""`python -m exo_kernels build --cache DIR` compiles the kernels ahead of their first use."""

import argparse
import sys
from pathlib import Path

from . import build, cpu
from .toolchain import UnavailableError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m exo_kernels")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("build", help="compile the kernels unless they are cached")
    command.add_argument("--cache", type=Path, required=True, help="folder that keeps the builds")
    arguments = parser.parse_args()
    try:
        build.load(build.ensure(arguments.cache, cpu.best_target()))
    except UnavailableError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
