"""Each of the runner's packages imports only what is listed for it."""

import ast
import importlib.util
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TEXT = {"jinja2", "llguidance", "PIL", "tokenizers", "transformers"}
MLX = {"exo_kernels", "mflux", "mlx", "mlx_lm", "mlx_vlm", "mlx_whisper", "safetensors"}

# Beside the standard library, NumPy, msgspec and itself. The last is the files at the top.
ALLOWED = {
    "protocol": set(),
    "frontend": {"protocol", *TEXT},
    "scheduler": {"protocol"},
    "distributed": {"protocol", "cryptography"},
    "engines": {
        "protocol",
        "frontend",
        "distributed",
        "cryptography",
        "exo_llama",
        "av",
        "regex",
        *TEXT,
        *MLX,
    },
    "": {"protocol", "frontend", "scheduler", "distributed"},
}
# The scheduler has no clock but the one it is given, and does no I/O.
IMPURE = {
    "asyncio",
    "os",
    "pathlib",
    "queue",
    "random",
    "socket",
    "subprocess",
    "threading",
    "time",
}


def package_of(module):
    first, second, *_ = [*module.split("."), ""]
    if first != "exo_runner":
        return first
    return second if (ROOT / first / second).is_dir() else ""


def imports_of(package):
    folder = ROOT / "exo_runner" / package
    for file in folder.rglob("*.py") if package else folder.glob("*.py"):
        parent = ".".join(file.parent.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (package_of(each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), parent)
                yield from (package_of(f"{base}.{each.name}") for each in node.names)


@pytest.mark.parametrize("package", ALLOWED)
def test_a_package_imports_only_what_it_may(package):
    imported = set(imports_of(package)) - sys.stdlib_module_names - {"numpy", "msgspec", package}
    assert imported == imported & ALLOWED[package]


def test_there_is_no_other_package():
    assert {file.parent.name for file in ROOT.glob("exo_runner/*/__init__.py")} | {""} == set(
        ALLOWED
    )


def test_the_scheduler_is_pure():
    assert not IMPURE & set(imports_of("scheduler"))
