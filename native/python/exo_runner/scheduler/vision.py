"""Runs the vision encoder in the place of chunks, and adds its features to those that follow."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from exo_runner.protocol import jobs
from exo_runner.protocol.engine import Features, VisionEncoder
from exo_runner.protocol.images import PlacedImage
from exo_runner.protocol.ranks import Overlay, Tensor

from .batch import Batch
from .plugin import Plugin
from .scheduler import Scheduler
from .sequence import Sequence

# The most feature values that one chunk sends to every rank.
_MAX_NUMBERS = 4 << 20


@dataclass
class _Encoding:
    image: PlacedImage
    work: Generator[bool, None, Features]
    features: Features | None = None


class Vision(Plugin):
    def __init__(self, scheduler: Scheduler, encoder: VisionEncoder) -> None:
        self._scheduler = scheduler
        self._encoder = encoder
        # Only the image that a sequence is in the middle of has its features held.
        self._encodings: dict[Sequence, _Encoding] = {}

    def on_free(self, sequence: Sequence) -> None:
        self._encodings.pop(sequence, None)

    def before_chunk(self, sequence: Sequence, seconds: float) -> bool:
        """Encodes the image that the chunk begins in."""
        images = sequence.request.images
        image = next((each for each in images if each.start <= sequence.computed < each.end), None)
        if not image:
            return True
        if sequence not in self._encodings:
            work = self._encoder.encode(image.digest, image.data)
            self._encodings[sequence] = _Encoding(image, work)
        try:
            return self._encode(self._encodings[sequence], seconds) is not None
        except Exception as error:
            self._scheduler.outbox.append(sequence.ending(jobs.failure(error)))
            self._scheduler.finish(sequence)
            return False

    def limit_chunk(self, sequence: Sequence, end: int) -> int:
        """Ends the chunk so that it overlaps at most one image."""
        start, encoding = sequence.computed, self._encodings.get(sequence)
        ends = [image.start for image in sequence.request.images if image.start > start]
        if encoding and encoding.features is not None:
            ends += [encoding.image.end, start + _MAX_NUMBERS // encoding.features[:, 0].size]
        return min([end, *ends])

    def align(self, sequence: Sequence, length: int) -> int:
        """An image with bidirectional attention is never split across chunks."""
        for image in sequence.request.images:
            if image.layout.bidirectional and image.places[0] < length <= image.places[-1]:
                return image.places[-1] + 1
        return length

    def before_step(self, batch: Batch) -> None:
        shifts = [_shift(sequence, sequence.computed) for sequence in batch.sequences]
        batch.step.shifts = shifts if any(shifts) else []
        if batch.chunk_end and (encoding := self._encodings.get(batch.sequences[0])):
            batch.step.overlay = _overlay(batch.sequences[0], encoding, batch.chunk_end)

    def after_step(self, batch: Batch) -> None:
        for sequence in batch.sequences:
            encoding = self._encodings.get(sequence)
            if encoding and sequence.computed >= encoding.image.end:
                del self._encodings[sequence]

    def _encode(self, encoding: _Encoding, seconds: float) -> Features | None:
        deadline = self._scheduler.clock() + seconds
        while encoding.features is None:
            try:
                if not next(encoding.work) or self._scheduler.clock() >= deadline:
                    return None
            except StopIteration as done:
                encoding.features = done.value
        found, places = encoding.features.shape[1], len(encoding.image.places)
        if found != places:
            raise ValueError(f"{found} features for {places} places")
        return encoding.features


def _shift(sequence: Sequence, index: int) -> int:
    """What the images before a token add to its position."""
    grids = (image.layout.grid for image in sequence.request.images if image.places[-1] < index)
    return sum(grid.shift for grid in grids if grid)


def _overlay(sequence: Sequence, encoding: _Encoding, end: int) -> Overlay | None:
    start, places, layout = sequence.computed, encoding.image.places, encoding.image.layout
    rows = [row for row, place in enumerate(places) if start <= place < end]
    if not rows or encoding.features is None:
        return None
    features = np.ascontiguousarray(encoding.features[:, rows[0] : rows[-1] + 1])
    tensor = Tensor("float32", features.shape, features.data.cast("B"))
    overlay = Overlay([places[row] - start for row in rows], tensor, layout.bidirectional)
    if not layout.grid:
        return overlay
    origin = places[0] + _shift(sequence, places[0])
    on_grid = {places[row]: layout.grid.position(origin, row) for row in rows}
    by_token = [on_grid.get(i) or (i + _shift(sequence, i),) * 3 for i in range(start, end)]
    by_axis = [list(axis) for axis in zip(*by_token, strict=True)]
    return replace(overlay, positions=by_axis, sections=layout.grid.sections)
