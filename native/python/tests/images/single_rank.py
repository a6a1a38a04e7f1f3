"""Runs a model as one rank does, without a node."""

import io

from PIL import Image

from exo_runner.engines.mlx.diffusion.denoiser import Denoiser
from exo_runner.engines.mlx.diffusion.layout import Layout
from exo_runner.engines.mlx.diffusion.pipeline import Pipeline
from exo_runner.engines.mlx.diffusion.runtime import FAMILIES
from exo_runner.engines.mlx.diffusion.stage import Stage
from exo_runner.protocol.messages import ImageRequest, Shard


def opened(name, folder):
    return FAMILIES[name].open(folder, FAMILIES[name])


def encoded(image):
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def generator(model):
    """Returns a function that takes one step towards a picture. An edit starts from one colour."""
    blocks = model.take_blocks()
    layout = Layout([Shard(0, len(blocks), "", 0, 0)])
    pipeline = Pipeline(Stage(model, blocks, ends=True), layout, None, lambda: None)

    def generate(width=32, height=32, colour="red"):
        original = encoded(Image.new("RGB", (width, height), colour)) if model.family.edits else b""
        denoiser = Denoiser(
            model, pipeline, ImageRequest("a", width, height, steps=1, original=original)
        )
        list(denoiser.denoise(7))
        return denoiser.picture()

    return generate
