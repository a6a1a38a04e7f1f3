"""A request for pictures, and what follows from it before any network runs."""

import base64
import io
import math
from dataclasses import dataclass, field

from PIL import Image

from exo_runner.frontend import pixels
from exo_runner.protocol.messages import Prompt, RejectedError

from .model import Family

_QUALITIES = ["low", "medium", "high"]
_EDIT_MULTIPLE = 32


@dataclass(frozen=True)
class Drawing:
    """Go's `wire.Drawing`. Where it has a zero, the family's own setting applies."""

    prompt: str = field(repr=False)
    width: int
    height: int
    count: int = 1
    quality: str = "medium"
    format: str = "png"
    compression: int = 0
    partials: int = 0
    negative: str = field(default="", repr=False)
    steps: int = 0
    sync_steps: int = 0
    guidance: float = 0.0
    original: str = field(default="", repr=False)

    def steps_for(self, family: Family) -> int:
        return self.steps or family.steps[_QUALITIES.index(self.quality)]

    def encode(self, picture: Image.Image) -> bytes:
        file = io.BytesIO()
        picture.save(file, self.format, quality=self.compression or 95)
        return file.getvalue()

    def open_original(self) -> Image.Image | None:
        if not self.original:
            return None
        try:
            return pixels.decode(base64.b64decode(self.original))
        except Exception as error:  # Pillow raises many kinds, and none should end the runner.
            raise RejectedError("image", f"image cannot be decoded: {error}") from None


def read(prompt: Prompt, family: Family) -> Drawing:
    if prompt.drawing is None:
        raise RejectedError("model", "model makes images, and no text")
    drawing = Drawing(**prompt.drawing)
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
