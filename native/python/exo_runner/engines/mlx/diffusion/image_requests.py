"""Validates an image request, and derives its steps, sizes and previews."""

import io
import math

from PIL import Image

from exo_runner.frontend import pixels
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.messages import ImageRequest, Prompt

from .model import Family

_QUALITIES = ["low", "medium", "high"]
_EDIT_MULTIPLE = 32


def steps_of(request: ImageRequest, family: Family) -> int:
    return request.steps or family.steps[_QUALITIES.index(request.quality)]


def encode(request: ImageRequest, picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, request.format, quality=request.compression or 95)
    return file.getvalue()


def original_of(request: ImageRequest) -> Image.Image | None:
    try:
        return pixels.decode(request.original) if request.original else None
    except Exception as error:  # Pillow raises many kinds, and none should end the runner.
        raise RejectedError("image", f"image cannot be decoded: {error}") from None


def read(prompt: Prompt, family: Family) -> ImageRequest:
    if (request := prompt.image_request) is None:
        raise RejectedError("model", "model makes images, and no text")
    if bool(request.original) != family.edits:
        what = "only edits images" if family.edits else "cannot edit images"
        raise RejectedError("model", f"model {what}")
    return request


def sides_of_edit(original: tuple[int, int], area: int) -> tuple[int, int]:
    """Width and height with the original's aspect ratio and about `area` pixels."""
    ratio = original[0] / original[1]
    width, height = (
        max(round(math.sqrt(area * r) / _EDIT_MULTIPLE), 1) * _EDIT_MULTIPLE
        for r in (ratio, 1 / ratio)
    )
    return width, height


def partial_steps(steps: int, wanted: int) -> list[int]:
    """The steps after which a preview is due. The last step gives the final image instead."""
    if wanted >= steps - 1:
        return list(range(steps - 1))
    return [1 + i * (steps - 2) // wanted for i in range(wanted)]
