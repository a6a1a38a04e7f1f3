import gc
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
from kernel_checks import assert_identical

import exo_kernels


@pytest.fixture(autouse=True)
def _installed(_seeded_stock_mlx_on_the_cpu, kernel_cache):
    exo_kernels.install(kernel_cache, 2)


def copy(source, result):
    result[:] = source


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16, mx.int64])
def test_the_function_gets_contiguous_bytes_of_any_view(dtype):
    whole = mx.arange(24).reshape(4, 6).astype(dtype)
    for x in (whole, whole.T, whole[1:, ::2], mx.broadcast_to(whole[0], (3, 6)), whole[:0]):
        got = exo_kernels.host_call(x, (x.size,), copy)
        assert got.dtype == dtype
        assert_identical(got, x.flatten())


def test_a_call_can_wait_for_another_and_sum_what_it_gets():
    order = []

    def three_parts(source, result):
        order.append("second")
        result[:] = bytes(source) * 3

    first = exo_kernels.host_call(mx.ones(1), [0], lambda *_: order.append("first"))
    x = mx.arange(6.0).reshape(2, 3)
    assert_identical(
        exo_kernels.host_call(x, [3, 2, 3], three_parts, after=first, summed=True), 3 * x
    )
    assert order == ["first", "second"]


def test_calls_are_lazy_and_run_in_order_on_one_lasting_thread():
    local, seen = threading.local(), []

    def count(source, result):
        local.calls = getattr(local, "calls", 0) + 1
        seen.append((local.calls, threading.get_ident(), source.readonly, result.readonly))
        np.frombuffer(result, np.float32)[:] = np.frombuffer(source, np.float32).sum() + 1

    x = mx.zeros(1)
    for _ in range(48):
        x = exo_kernels.host_call(x, [2], count) / 2
    assert not seen
    assert x.tolist() == [24, 24]
    thread = seen[0][1]
    assert thread != threading.get_ident()
    assert seen == [(calls, thread, True, False) for calls in range(1, 49)]


def test_a_view_that_was_kept_stops_working():
    kept = []
    mx.eval(exo_kernels.host_call(mx.ones(2), [2], lambda *views: kept.extend(views)))
    with pytest.raises(ValueError, match="released"):
        kept[1][0] = 1


@pytest.mark.parametrize("evaluate", [mx.eval, mx.async_eval, id])
def test_the_function_is_released(evaluate):
    def function(source, result):
        copy(source, result)

    alive = weakref.ref(function)
    evaluate(exo_kernels.host_call(mx.ones(2), [2], function))
    del function
    deadline = time.monotonic() + 30
    while alive():
        assert time.monotonic() < deadline
        time.sleep(0.001)
        gc.collect()


@pytest.mark.parametrize(
    "wait", ["mx.eval(x)", "x.tolist()", "x[0].item()", "np.array(x)", "mx.synchronize()", "pass"]
)
def test_no_way_of_waiting_or_exiting_deadlocks(kernel_cache, wait):
    program = f"""
import time
from pathlib import Path
import mlx.core as mx, numpy as np
from exo_kernels import build, cpu

def slowly(source, result):
    time.sleep(0.02)
    result[:] = source
    print("called")

mx.set_default_device(mx.cpu)
kernels = build.load(build.ensure(Path({str(kernel_cache)!r}), cpu.best_target()))
x = mx.ones(2)
for _ in range(3):
    x = kernels.host_call(x, [2], slowly)
mx.async_eval(x)
{wait}
"""
    folder = Path(exo_kernels.__file__).parent.parent
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "called\n" * 3, "")
