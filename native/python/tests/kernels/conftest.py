import os
import sys
from pathlib import Path

import mlx.core as mx
import pytest

from exo_kernels import build, cpu, native, routing, slow_paths

sys.path.append(str(Path(__file__).parents[1] / "runner"))  # For its tiny models.


@pytest.fixture(scope="session", autouse=True)
def _only_on_linux():
    if sys.platform != "linux":
        pytest.skip("the CPU kernels need Linux")


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return Path(os.environ.get("EXO_KERNEL_CACHE") or tmp_path_factory.mktemp("kernels"))


# Each build takes a minute. standalone/run.py checks the other instruction sets.
TARGETS = [t for t in cpu.supported_targets() if t in (cpu.best_target(), cpu.AVX2, cpu.PORTABLE)]


@pytest.fixture(scope="session", params=TARGETS, ids=lambda target: target.name)
def kernels(request, kernel_cache):
    """The extension module, for each width of vector that this processor has."""
    return build.load(build.ensure(kernel_cache, request.param))


@pytest.fixture(scope="session")
def best_kernels(kernel_cache):
    return build.load(build.ensure(kernel_cache, cpu.best_target()))


@pytest.fixture(autouse=True)
def _seeded_stock_mlx_on_the_cpu(monkeypatch):
    device = mx.default_device()
    mx.set_default_device(mx.cpu)
    mx.random.seed(7)
    monkeypatch.setattr(native, "kernels", None)
    monkeypatch.setattr(slow_paths, "_names", frozenset())
    routing.route_to_kernels()
    yield
    mx.set_default_device(device)
