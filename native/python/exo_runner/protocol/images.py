"""The token layout of an image in a prompt."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """Qwen's mRoPE grid: image tokens share a time position, and have a row and a column."""

    rows: int
    columns: int
    # How many of the rotary frequencies follow time, height and width.
    sections: list[int]

    @property
    def shift(self) -> int:
        """The offset of later text, whose positions continue from the grid's longer side."""
        return max(self.rows, self.columns) - self.rows * self.columns

    def position(self, origin: int, place: int) -> tuple[int, int, int]:
        row, column = divmod(place, self.columns)
        return origin, origin + row, origin + column


@dataclass(frozen=True)
class Layout:
    # None marks an image token, whose embedding is replaced by a feature.
    tokens: list[int | None]
    # Without a grid, image tokens take consecutive positions, like text.
    grid: Grid | None = None
    # Whether image tokens attend bidirectionally, and so must be prefilled in one chunk.
    bidirectional: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class PlacedImage:
    """Its tokens are [start, end) of the prompt, and its features go at `places`."""

    # Its key in the feature cache and the prefix cache.
    digest: bytes
    data: bytes
    layout: Layout
    start: int
    end: int
    places: list[int]
