import numpy as np
import pytest
from PIL import Image
from tiny_vision import noise, saved

from exo_runner.frontend import pixels

RED, WHITE = (255, 0, 0), (255, 255, 255)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF"])
def test_each_format_gives_its_colours(kind):
    image = pixels.decode(saved(Image.new("RGB", (24, 16), RED), kind))
    assert (image.mode, image.size) == ("RGB", (24, 16))
    assert image.getpixel((3, 3)) == pytest.approx(RED, abs=4)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF"])
def test_an_animation_is_its_first_frame(kind):
    first, second = Image.new("RGB", (8, 8), RED), Image.new("RGB", (8, 8), WHITE)
    image = pixels.decode(saved(first, kind, save_all=True, append_images=[second]))
    assert image.getpixel((3, 3)) == pytest.approx(RED, abs=4)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_a_photo_is_turned_upright(kind):
    lying, exif = Image.new("RGB", (64, 32), WHITE), Image.Exif()
    lying.paste(RED, (0, 0, 32, 32))
    exif[0x0112] = 6  # Its left side is the top.
    image = pixels.decode(saved(lying, kind, exif=exif))
    assert image.size == (32, 64)
    assert image.getpixel((16, 8)) == pytest.approx(RED, abs=8)


@pytest.mark.parametrize(
    ("image", "options", "colour"),
    [
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), {}, WHITE),
        (Image.new("LA", (2, 2), (0, 128)), {}, (127, 127, 127)),
        (Image.new("P", (2, 2), 0), {"kind": "GIF", "transparency": 0}, WHITE),
        (Image.new("L", (2, 2), 90), {}, (90, 90, 90)),
        (Image.fromarray(np.full((2, 2), 90 << 8, np.uint16)), {}, (90, 90, 90)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), {"kind": "JPEG"}, RED),
    ],
)
def test_alpha_lies_on_white_and_every_mode_becomes_colour(image, options, colour):
    assert pixels.decode(saved(image, **options)).getpixel((0, 0)) == pytest.approx(colour, abs=2)


def test_a_large_image_is_scaled_down_in_proportion():
    image = pixels.decode(saved(Image.new("L", (4000, 2000))))
    assert image.size == (2048, 1024)


def test_no_other_format_is_read():
    with pytest.raises(OSError, match="cannot identify"):
        pixels.decode(saved(noise(4, 4), "TIFF"))
