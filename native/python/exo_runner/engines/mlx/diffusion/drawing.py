"""A request for pictures, and what follows from it before any network runs."""

import io
import math

from PIL import Image

from exo_runner.frontend import pixels
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import Drawing, Prompt

from .model import Family

_QUALITIES = ["low", "medium", "high"]
_EDIT_MULTIPLE = 32


def steps_of(drawing: Drawing, family: Family) -> int:
    return drawing.steps or family.steps[_QUALITIES.index(drawing.quality)]


def encode(drawing: Drawing, picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, drawing.format, quality=drawing.compression or 95)
    return file.getvalue()


def original_of(drawing: Drawing) -> Image.Image | None:
    try:
        return pixels.decode(drawing.original) if drawing.original else None
    except Exception as error:  # Pillow raises many kinds, and none should end the runner.
        raise RejectedError("image", f"image cannot be decoded: {error}") from None


def read(prompt: Prompt, family: Family) -> Drawing:
    if (drawing := prompt.drawing) is None:
        raise RejectedError("model", "model makes images, and no text")
    if bool(drawing.original) != family.edits:
        what = "only edits images" if family.edits else "cannot edit images"
        raise RejectedError("model", f"model {what}")
    return drawing


def sides_of_edit(original: tuple[int, int], area: int) -> tuple[int, int]:
    """Those with the original's proportions and about so many pixels."""
    ratio = original[0] / original[1]
    width, height = (
        max(round(math.sqrt(area * r) / _EDIT_MULTIPLE), 1) * _EDIT_MULTIPLE
        for r in (ratio, 1 / ratio)
    )
    return width, height


def partial_steps(steps: int, wanted: int) -> list[int]:
    """The steps after which a preview is due. The last is never one: it gives the picture."""
    if wanted >= steps - 1:
        return list(range(steps - 1))
    return [1 + i * (steps - 2) // wanted for i in range(wanted)]
