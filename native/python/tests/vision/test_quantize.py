"""`exo quantize` on models that take images."""

import mlx.core as mx
import pytest
import tiny_vision
from image_jobs import image_job, vision_rank, want_stock_answer

from exo_runner.engines.mlx.quantize import quantize


@pytest.mark.parametrize("family", tiny_vision.FAMILIES)
def test_the_copy_still_sees_and_only_its_language_model_is_quantized(family, tmp_path):
    source, copy = tiny_vision.write_model(tmp_path / "source", family), tmp_path / "copy"
    copy.mkdir()
    quantize(source, copy, 4, 32, multimodal=True)
    scales = [name for name in mx.load(str(copy / "model.safetensors")) if name.endswith(".scales")]
    assert {name.partition(".")[0] for name in scales} == {"language_model"}

    rank, shown = vision_rank(copy), image_job(tiny_vision.noise(40, 24))
    rank.run(shown)
    want_stock_answer(rank, shown)


def test_a_group_that_would_leave_most_weights_as_they_are_is_refused(tmp_path):
    source = tiny_vision.write_model(tmp_path / "source", "qwen3_vl")
    with pytest.raises(SystemExit, match="groups of 128: use --group-size"):
        quantize(source, tmp_path, 4, 128, multimodal=True)
