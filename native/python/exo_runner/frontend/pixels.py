"""Turns an image file into what a person would see: upright, opaque and in colour."""

import io
import math

import numpy as np
from PIL import Image, ImageOps

# A vision tower's time is quadratic in its patches, and some accept any number.
MAX_PIXELS = 2 << 20
_FORMATS = ["PNG", "JPEG", "WEBP", "GIF"]


def decode(data: bytes) -> Image.Image:
    """An animation is its first frame."""
    with Image.open(io.BytesIO(data), formats=_FORMATS) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits of grey, and not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if (scale := math.sqrt(MAX_PIXELS / (image.width * image.height))) < 1:
        size = max(int(image.width * scale), 1), max(int(image.height * scale), 1)
        image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image.convert("RGB")
