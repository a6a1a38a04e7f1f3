import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from kernel_checks import assert_close, assert_identical, kernels_in, using
from mlx.utils import tree_flatten
from mlx_lm.models import llama
from mlx_lm.models.cache import BatchKVCache, make_prompt_cache

import exo_kernels

WEIGHTS = pytest.mark.parametrize("bits", [None, 4, 8], ids=["bf16", "4-bit", "8-bit"])


def tiny_llama(bits=None):
    """The same random model at every call."""
    mx.random.seed(1)
    model = llama.Model(
        llama.ModelArgs(
            model_type="llama",
            hidden_size=128,
            num_hidden_layers=2,
            intermediate_size=192,
            num_attention_heads=4,
            num_key_value_heads=2,
            rms_norm_eps=1e-5,
            vocab_size=101,
        )
    )
    model.set_dtype(mx.bfloat16)
    if bits:
        nn.quantize(model, bits=bits)
    return model


def adapted_llama(bits=None):
    model = tiny_llama(bits)
    exo_kernels.adapt(model)
    return model


def prompt(length):
    return mx.random.randint(0, 101, (1, length))


@WEIGHTS
def test_llama_matches_stock(kernels, bits):
    stock, tokens = tiny_llama(bits), prompt(37)
    stock.set_dtype(mx.float32)
    want = stock(tokens)
    with using(kernels):
        got = adapted_llama(bits)(tokens)
    matmul = "QuantizedMatmul" if bits else "DenseMatmul"
    assert kernels_in(got) - {"Aligned"} == {matmul, "Attention", "RmsNorm", "Rope", "Swiglu"}
    assert_close(got, want, 0.02 if bits else 0.01)


@WEIGHTS
def test_logits_depend_on_neither_threads_nor_chunks_nor_batch(kernels, bits):
    model, tokens, longer = adapted_llama(bits), prompt(40), prompt(45)
    with using(kernels, threads=1):
        whole = model(tokens, make_prompt_cache(model))
        mx.eval(whole)
    with using(kernels, threads=3):
        cache = make_prompt_cache(model)
        chunks = [model(chunk, cache) for chunk in mx.split(tokens, [3, 38, 39], axis=1)]
        assert_identical(mx.concatenate(chunks, axis=1), whole)

        batch = mx.concatenate([mx.pad(tokens, [(0, 0), (5, 0)]), longer])
        cache = [BatchKVCache(left_padding=[5, 0]) for _ in model.layers]
        assert_identical(model(batch[:, :-1], cache)[:1, 5:], whole[:, :-1])
        assert_identical(model(batch[:, -1:], cache)[:1], whole[:, -1:])


@WEIGHTS
def test_adapt_widens_no_matrix(bits):
    def matrix_types(model):
        return {name: a.dtype for name, a in tree_flatten(model.parameters()) if a.ndim > 1}

    assert matrix_types(adapted_llama(bits)) == matrix_types(tiny_llama(bits))


@WEIGHTS
def test_adapt_aligns_every_matrix_and_changes_none(kernels, bits):
    with using(kernels):
        adapted = dict(tree_flatten(adapted_llama(bits).parameters()))
    for name, original in tree_flatten(tiny_llama(bits).parameters()):
        if original.ndim > 1:
            assert_identical(adapted[name], original)
            assert np.asarray(adapted[name].view(mx.uint8)).ctypes.data % 64 == 0


def test_only_adapted_models_move_to_float32(kernels):
    with using(kernels):
        assert tiny_llama().model.embed_tokens(prompt(2)).dtype == mx.bfloat16
        assert adapted_llama().model.embed_tokens(prompt(2)).dtype == mx.float32


def test_a_stage_without_an_embedding_keeps_float32(kernels):
    model = tiny_llama(4)
    del model.model["embed_tokens"]
    model.model.layers[0] = None
    exo_kernels.adapt(model)
    with using(kernels):
        assert model.layers[1](mx.ones((1, 3, 128))).dtype == mx.float32


def test_streams_on_several_threads_share_the_pool(kernels):
    model, tokens = adapted_llama(4), prompt(64)
    mx.eval(model.parameters(), tokens)
    with using(kernels, threads=4), ThreadPoolExecutor(3) as threads:
        want = model(tokens).tolist()
        assert all(threads.map(lambda _: model(tokens).tolist() == want, range(12)))


def test_workers_fall_asleep_after_their_work(kernels):
    def running_threads():
        states = [path.read_text() for path in Path("/proc/self/task").glob("*/status")]
        return sum("\tR (running)" in state for state in states)

    with using(kernels, threads=4):
        mx.eval(adapted_llama(4)(prompt(64)))
        deadline = time.monotonic() + 30
        while running_threads() > 1:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_install_describes_the_kernels_and_may_be_repeated(kernel_cache):
    target = exo_kernels.cpu.best_target().name
    assert exo_kernels.install(kernel_cache, 1) == f"{target}, 1 thread"
    assert exo_kernels.install(kernel_cache, 3) == f"{target}, 3 threads"
    assert "Attention" in kernels_in(adapted_llama()(prompt(2)))
