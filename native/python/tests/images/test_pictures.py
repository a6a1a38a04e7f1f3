import pytest
from PIL import Image
from single_rank import encoded, generator, opened

from exo_runner.engines.mlx.diffusion import tiles
from exo_runner.engines.mlx.diffusion.image_requests import (
    original_of,
    partial_steps,
    sides_of_edit,
)
from exo_runner.protocol.messages import ImageRequest


def test_an_original_in_16_bits_of_grey_does_not_turn_white():
    request = ImageRequest("a", 64, 64, original=encoded(Image.new("I;16", (2, 2), 0x4000)))
    assert original_of(request).getpixel((0, 0)) == (64, 64, 64)


def test_an_edit_keeps_the_originals_proportions():
    assert sides_of_edit((1600, 900), 1024 * 1024) == (1376, 768)


@pytest.mark.parametrize(
    ("steps", "wanted", "after"), [(25, 3, [1, 8, 16]), (4, 9, [0, 1, 2]), (1, 2, []), (4, 0, [])]
)
def test_previews_are_spread_over_the_steps(steps, wanted, after):
    assert partial_steps(steps, wanted) == after


@pytest.mark.parametrize("name", ["flux-kontext", "qwen-image-edit"])
def test_the_vae_takes_a_large_picture_in_tiles(saved, monkeypatch, name):
    model = opened(name, saved(name))
    vae, widths = model.whole.vae, []

    def measured(method, scale):
        def call(array):
            widths.append(array.shape[-1] * scale)
            return method(array)

        return call

    vae.encode, vae.decode = measured(vae.encode, 1), measured(vae.decode, 8)
    monkeypatch.setattr(tiles, "MAX_PIXELS_UNTILED", 0)
    small = tiles.TilingConfig(vae_decode_tile_size=96, vae_encode_tile_size=96)
    monkeypatch.setattr(tiles, "TilingConfig", lambda: small)
    assert generator(model)(128, 32).size == (128, 32)
    assert widths == [96] * 4
