"""What the pipeline needs of a family of mflux's models."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import mlx.core as mx
from mflux.models.common.config.config import Config
from PIL.Image import Image

# mflux has no types for the checker to read.
Module = Any
Rotation = Any

# The side, in pixels, of the square that one token covers.
TOKEN_PIXELS = 16


class Geometry(NamedTuple):
    """The sequence that attention sees: text, the picture, and in an edit the original."""

    text: int
    width: int
    height: int
    edits: bool

    @property
    def columns(self) -> int:
        return self.width // TOKEN_PIXELS

    @property
    def rows(self) -> int:
        return self.height // TOKEN_PIXELS * (2 if self.edits else 1)


class Conditioning(NamedTuple):
    """A prompt's output from the text encoders."""

    text: mx.array
    pooled: mx.array | None = None


class States(NamedTuple):
    """What goes from block to block."""

    text: mx.array
    image: mx.array
    time: mx.array


@dataclass(frozen=True)
class Family:
    open: Callable[[Path, "Family"], "Model"]
    name: str  # mflux's
    steps: tuple[int, int, int]  # For low, medium and high quality.
    sync_steps: int
    guidance: float
    edits: bool = False


class Model(ABC):
    """Weights load lazily. Only rank 0 keeps the `outer` networks."""

    # The module of mflux in which the blocks look up their attention function.
    attention: ModuleType

    def __init__(self, family: Family, whole: Module) -> None:
        self.family = family
        self.whole = whole
        self.transformer = whole.transformer

    @abstractmethod
    def take_blocks(self) -> list[Module]:
        """Removes all blocks from the transformer, and returns them in order."""

    @abstractmethod
    def outer(self) -> list[Module]:
        """The text encoders and the VAE."""

    @abstractmethod
    def encode(
        self, prompt: str, negative: str, original: Image | None, config: Config
    ) -> list[Conditioning]:
        """The positive prompt, and the negative one if the family is guided by one."""

    @abstractmethod
    def encode_original(self, original: Image, config: Config) -> mx.array: ...

    @abstractmethod
    def embed(self, tokens: mx.array, prompt: Conditioning, step: int, config: Config) -> States:
        """The input of the first block."""

    @abstractmethod
    def rotation(self, geometry: Geometry, text: int, band: range) -> Rotation:
        """The positions of the first `text` tokens of text, and of a band of image tokens."""

    @abstractmethod
    def apply(self, block: Module, states: States, rotation: Rotation) -> States: ...

    def predict(self, states: States) -> mx.array:
        """The noise, from the output of the last block."""
        normed = self.transformer.norm_out(states.image, states.time)
        noise: mx.array = self.transformer.proj_out(normed)
        return noise

    def guide(self, predictions: list[mx.array], guidance: float) -> mx.array:
        return predictions[0]
