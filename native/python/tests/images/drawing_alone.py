"""Runs a model as one rank does, without a node."""

import base64
import io

from PIL import Image

from exo_images.canvas import Canvas
from exo_images.drawing import Drawing
from exo_images.layout import Layout
from exo_images.pipeline import Pipeline
from exo_images.rank import FAMILIES
from exo_images.stage import Stage
from exo_runner.protocol.messages import Shard


def opened(name, folder):
    return FAMILIES[name].open(folder, FAMILIES[name])


def encoded(image):
    file = io.BytesIO()
    image.save(file, "png")
    return base64.b64encode(file.getvalue()).decode()


def painter(model):
    """Returns a function that takes one step towards a picture. An edit starts from one colour."""
    blocks = model.take_blocks()
    layout = Layout([Shard(0, len(blocks), "", 0, 0)])
    pipeline = Pipeline(Stage(model, blocks, ends=True), layout, None, lambda: None)

    def paint(width=32, height=32, colour="red"):
        original = encoded(Image.new("RGB", (width, height), colour)) if model.family.edits else ""
        canvas = Canvas(model, pipeline, Drawing("a", width, height, steps=1, original=original))
        canvas.paint(7, lambda _: None)
        return canvas.picture()

    return paint
