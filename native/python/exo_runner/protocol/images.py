"""How an image stands in a prompt."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """Qwen's places, row by row, are one moment in time, and have a height and a width."""

    rows: int
    columns: int
    # How many of the rotary frequencies follow time, height and width.
    sections: list[int]

    @property
    def shift(self) -> int:
        """The text goes on just beyond the grid's longer side, and not beyond its last place."""
        return max(self.rows, self.columns) - self.rows * self.columns

    def position(self, origin: int, place: int) -> tuple[int, int, int]:
        row, column = divmod(place, self.columns)
        return origin, origin + row, origin + column


@dataclass(frozen=True)
class Layout:
    # None is a place for a feature.
    tokens: list[int | None]
    # Without one, the places take positions as text does.
    grid: Grid | None = None
    # Whether they attend to each other both ways, and so have to be read in one chunk.
    mutual: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class PlacedImage:
    """Its tokens are [start, end) of the prompt, and its features go at `places`."""

    # What the caches know it by.
    digest: bytes
    data: bytes
    layout: Layout
    start: int
    end: int
    places: list[int]
