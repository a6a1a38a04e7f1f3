import mlx.core as mx
import pytest
from single_rank import opened
from tiny_images import HEAD, SMALL

from exo_runner.engines.mlx.diffusion.model import Geometry, States
from exo_runner.engines.mlx.diffusion.stage import Stage, with_text_for
from exo_runner.protocol.ranks import DenoisePass


@pytest.mark.parametrize("edits", [False, True])
@pytest.mark.parametrize(
    ("name", "width", "time_width"),
    [("flux-kontext", 3072, SMALL), ("qwen-image-edit", HEAD, HEAD)],
)
def test_bands_predict_what_the_whole_does_while_keys_are_current(
    saved, name, width, time_width, edits
):
    model = opened(name, saved(name))
    stage = Stage(model, model.take_blocks(), ends=True)
    geometry = Geometry(5, 64, 48, edits)
    tokens = geometry.rows * geometry.columns
    text, image = mx.random.normal((1, 5, width)), mx.random.normal((1, tokens, width))
    time = mx.random.normal((1, time_width))

    def predict(start, stop, patch):
        denoise_pass = DenoisePass(
            0, 0, geometry, start, stop, patch=patch, stores=True, traced=False
        )
        return stage.run(
            denoise_pass, with_text_for(denoise_pass, States(text, image[:, start:stop], time))
        )[0]

    whole = predict(0, tokens, False)
    bands = mx.concatenate([predict(a, b, True) for a, b in [(0, 4), (4, 8), (8, tokens)]], axis=1)
    assert (mx.abs(bands - whole).max() / mx.abs(whole).max()).item() < 0.005
