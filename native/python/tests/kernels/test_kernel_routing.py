"""Model code reaches the kernels with MLX unchanged, and whatever does not is named."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
import tiny
from kernel_checks import assert_close, assert_identical, kernels_in, primitives_in, using
from mlx_lm.models import base
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import load_model

import exo_kernels
from exo_kernels import attention, layers, matmul_operator, ops
from exo_runner.engines.mlx.loading import classes_of


@pytest.fixture
def installed(kernel_cache):
    exo_kernels.install(kernel_cache, 2)


def output_of(program):
    folder = Path(exo_kernels.__file__).parent.parent
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, check=True
    )
    return done.stdout, done.stderr


def test_mlx_is_never_changed(kernel_cache):
    program = f"""
from pathlib import Path
import mlx.core as mx, mlx.nn as nn
from mlx_lm.models import deepseek_v3

owners = [mx, mx.fast, mx.array, *(v for v in vars(nn).values() if isinstance(v, type))]
owners += [nn.layers.linear, nn.layers.quantized, nn.layers.normalization]
before = [dict(vars(owner)) for owner in owners]

import exo_kernels
from exo_runner.engines.mlx import rows
exo_kernels.install(Path({str(kernel_cache)!r}), 1)
exo_kernels.adapt(nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8)))
rows.install()
print([dict(vars(owner)) for owner in owners] == before, deepseek_v3.mx is mx)
"""
    assert output_of(program)[0] == "True False\n"


@pytest.mark.parametrize("quantization", [None, {"bits": 4, "group_size": 32}], ids=["", "4-bit"])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_no_family_falls_back(installed, tmp_path, capsys, family, quantization):
    folder = tiny.write_model(tmp_path, family, quantization=quantization)
    model, _ = load_model(folder, get_model_classes=classes_of)
    model.set_dtype(mx.bfloat16)
    exo_kernels.adapt(model)
    cache = make_prompt_cache(model)
    for length in (12, 1):
        logits = model(mx.zeros((1, length), mx.int32), cache=cache)
        exo_kernels.audit(logits, [each.state for each in cache])
        assert "Attention" in kernels_in(logits)
    assert exo_kernels.fallbacks() == []
    assert "warning" not in capsys.readouterr().err


def test_an_uncovered_format_is_named_once(installed, capsys):
    layer = nn.QQLinear(64, 32, mode="nvfp4")  # It quantizes its activations too.
    layer.eval()
    exo_kernels.adapt(layer)
    for _ in range(2):
        exo_kernels.audit(layer(mx.ones((1, 64))))
    assert exo_kernels.fallbacks() == ["qqmm"]
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("warning: qqmm ")


def test_each_warning_gives_its_reason(installed, capsys):
    narrow_heads = mx.ones((1, 2, 3, 12))
    ops.linear(mx.ones((2, 8), mx.bfloat16), mx.ones((3, 8)))
    ops.scaled_dot_product_attention(*[narrow_heads] * 2, narrow_heads.astype(mx.int32), scale=1)
    ops.gather_mm(narrow_heads, mx.ones((2, 12, 3)), mx.array([1]), mx.array([0]))
    assert exo_kernels.fallbacks() == ["attention", "gather_mm", "matmul"]
    product, attended, gathered = capsys.readouterr().err.splitlines()
    assert "activations are bfloat16" in product
    assert "float32[1, 2, 3, 12]" in attended
    assert "lhs_indices" in gathered


def test_an_audit_finds_what_was_not_routed(installed):
    x = mx.ones((1, 5, 8))
    exo_kernels.audit(nn.Conv1d(8, 8, 2, groups=8)(x), ops.linear(x, x[0]), None)
    assert exo_kernels.fallbacks() == []
    exo_kernels.audit([{"deep": mx.einsum("abc,dc", x, x[0]) + 1}], nn.Conv1d(8, 8, 2)(x))
    assert exo_kernels.fallbacks() == ["convolution", "matmul"]


def test_without_kernels_nothing_is_a_fallback():
    exo_kernels.audit(ops.matmul(mx.ones((2, 2)), mx.ones((2, 2))))
    assert exo_kernels.fallbacks() == []


def test_a_cpu_without_kernels_falls_back_for_all_and_needs_no_mlx_lm():
    out, err = output_of("""
import sys
sys.modules["mlx_lm"] = None
from exo_runner.engines.mlx import device
device.use_device(None, "cpu", None)
print(device.has_kernels(), device.device_status().fallbacks)
""")
    assert out == "False ['all']\n"
    assert err.startswith("warning: THIS MODEL WILL BE SLOW")


def test_adapting_again_keeps_classes_and_a_subclass_keeps_its_behaviour(kernels):
    class Doubled(nn.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    model, x = nn.Sequential(nn.Linear(8, 8), Doubled(8, 8)), mx.random.normal((2, 8))
    want = model(x)
    exo_kernels.adapt(model)
    classes = [type(layer) for layer in model.layers]
    exo_kernels.adapt(model)
    assert [type(layer) for layer in model.layers] == classes
    assert classes[0] is layers.Linear
    with using(kernels):
        got = model(x)
    assert not {"Matmul", "AddMM"} & primitives_in(got)
    assert_close(got, want, 1e-5)


MODEL_CODE = """
import mlx.core as mx

def plain(a, b):
    return [a @ b @ b for _ in range(1)][0]

@mx.compile
def compiled(a, b):
    return a @ b @ b

class Base:
    def product(self, a, b):
        return a @ b

class Block(Base):
    def product(self, a, b):
        return super().product(a, b) @ b

    @staticmethod
    def static(a, b):
        return a @ b @ b
"""


def test_the_operator_is_routed_wherever_model_code_uses_it(kernels, tmp_path):
    (tmp_path / "model.py").write_text(MODEL_CODE)
    spec = importlib.util.spec_from_file_location("model", tmp_path / "model.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    functions = module.plain, module.compiled, module.Block().product, module.Block.static
    matmul_operator.route(module)
    a, b = mx.random.normal((2, 8, 8))
    with using(kernels):
        for function in functions:
            assert "Matmul" not in primitives_in(function(a, b))
            assert_close(function(a, b), a @ b @ b, 1e-5)
        assert module.plain(*[np.ones((2, 2))] * 2).tolist() == [[4, 4], [4, 4]]


def test_a_wrapper_of_attention_lasts_for_its_block_only():
    heads = mx.random.normal((3, 1, 2, 4, 8))

    def attend():
        return base.scaled_dot_product_attention(*heads, cache=None, scale=1, mask=None)

    plain = attend()
    with attention.wrapped(lambda inner, *args, **options: -inner(*args, **options)):
        assert_identical(attend(), -plain)
    assert_identical(attend(), plain)
