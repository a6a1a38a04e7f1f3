"""An image's part in one chunk of a prompt."""

import base64
from dataclasses import dataclass, field

import mlx.core as mx
import numpy as np


@dataclass(frozen=True)
class Overlay:
    """It is a part of a plan, since some splits compute the embeddings on every rank."""

    # Places in the chunk, and for each level a row of float32s for each place, in base64. The
    # first level replaces their embeddings. Any others are added after the first layers, in order.
    places: list[int]
    levels: list[str] = field(repr=False)
    # If the image lies on a grid: each of the chunk's positions in time, in height and in width,
    # and how many of the rotary frequencies follow each of the three.
    positions: list[list[int]] = field(default_factory=list, repr=False)
    sections: list[int] = field(default_factory=list)
    # Whether the places attend to each other both ways.
    mutual: bool = False

    def over(self, embeddings: mx.array) -> mx.array:
        embeddings[0, mx.array(self.places)] = self._features(0).astype(embeddings.dtype)
        return embeddings

    def onto(self, level: int, hidden: mx.array) -> mx.array:
        return hidden.at[0, mx.array(self.places)].add(self._features(level).astype(hidden.dtype))

    def _features(self, level: int) -> mx.array:
        rows = np.frombuffer(base64.b64decode(self.levels[level]), np.float32)
        return mx.array(rows).reshape(len(self.places), -1)


def levels_of(features: mx.array) -> list[str]:
    """`features` go by place, then by level if there are several."""
    rows = np.array(features.astype(mx.float32)).reshape(len(features), -1, features.shape[-1])
    return [base64.b64encode(level.tobytes()).decode() for level in rows.swapaxes(0, 1)]
