"""Embedding models that are language models underneath, with a cache."""

import numpy as np
import pytest
import tiny_gguf
from engines import assert_close, on_linux, resident, tokens
from msgspec.structs import replace
from rig import start_command

from exo_runner.engines.llama import runtime
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.ranks import Step

MEAN, LAST = 1, 3


def engine_of(folder, pooling):
    file = tiny_gguf.write(folder, "qwen3", metadata={"qwen3.pooling_type": pooling})
    return runtime.load(start_command(file, pooling="embedding"), None, Progress())


def final_states(folder, text):
    """From the language model with the same weights, as the last rank of a pipeline has them."""
    file = tiny_gguf.write(folder, "qwen3")
    step = Step(sequences=[0], tokens=[text], samples=len(text))
    for rank in range(2):
        engine, _ = runtime.load(start_command(file, [2], rank), None, Progress())
        step = replace(step, hidden=engine.forward(step))
    return np.frombuffer(step.hidden.data, np.float32).reshape(len(text), -1)


@pytest.mark.parametrize("pooling", [MEAN, LAST])
def test_a_text_longer_than_a_pass_is_pooled_whole(pooling, tmp_path):
    text = tokens(1100)
    states = final_states(tmp_path, text)
    want = states.mean(axis=0) if pooling == MEAN else states[-1]
    _, vector = engine_of(tmp_path, pooling).embed([tokens(600, 1), text])
    assert_close(vector, want / np.linalg.norm(want))


@on_linux
def test_a_causal_model_needs_no_memory_for_every_pair_of_tokens(tmp_path):
    engine, before, length = engine_of(tmp_path, LAST), resident(), 6000
    engine.embed([tokens(length)])
    assert resident() - before < length * length
