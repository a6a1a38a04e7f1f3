import json
import shutil

import mlx.core as mx
import pytest
import tiny
from transformers import AutoConfig

from exo_runner.engines.mlx import loading, preflight

LLAMA_3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {}),
        ("llama", {"rope_scaling": LLAMA_3}),
        ("qwen2", {"rope_scaling": YARN}),
        ("qwen3", {}),
        ("qwen3_moe", {}),
        ("qwen3_next", {}),
        ("phi3", {"partial_rotary_factor": 0.5}),
        ("gemma3_text", {"rope_local_base_freq": 30.0, "sliding_window_pattern": 2}),
    ],
)
def test_a_model_that_transformers_saved_again_computes_the_same(tmp_path, family, settings):
    old = tiny.write_model(tmp_path / "old", family)
    config = json.loads((old / "config.json").read_text()) | {"rope_theta": 70.0} | settings
    (old / "config.json").write_text(json.dumps(config))
    new = shutil.copytree(old, tmp_path / "new")
    AutoConfig.from_pretrained(old).save_pretrained(new)
    assert "rope_theta" not in json.loads((new / "config.json").read_text())

    tokens = mx.arange(24)[None]
    want, got = (loading.read(folder)[0](tokens) for folder in (old, new))
    assert mx.array_equal(want, got)
    assert not preflight.flaw(new)
