"""What an engine has to offer. Everything else in a runner is written once, for every engine."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, runtime_checkable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from .images import Layout
from .jobs import Checkpoint, Task
from .kv import Describe, EngineOperation, Reply
from .messages import Job, Output
from .pooling import EmbeddingEngine, RerankEngine
from .ranks import Adapter, Step, Tensor
from .sampling import SamplingParams, Scores
from .trace import Interval

UNLIMITED = 1 << 60
# A cache may allocate this many tokens beyond those that it holds.
SLACK = 256

# As `transformers` has them, with mlx-lm's additions for templates and reasoning.
Tokenizer = Any
# Image features: [level, image token, hidden size].
Features = NDArray[np.float32]


class Footprint(Struct, frozen=True):
    """The bytes that one rank's layers cache for one sequence."""

    per_token: int
    # State that cannot be trimmed: the bytes a token in sliding windows, the widest window,
    # and the bytes of recurrent state.
    per_window_token: int = 0
    window: int = 0
    fixed: int = 0

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(
            self.per_token + other.per_token,
            self.per_window_token + other.per_window_token,
            max(self.window, other.window),
            self.fixed + other.fixed,
        )

    def snapshot(self, length: int) -> int:
        return self.fixed + self.per_window_token * min(length + SLACK, self.window)

    def sequence(self, length: int) -> int:
        return self.per_token * (length + SLACK) + self.snapshot(length)


class Capabilities(Struct, frozen=True):
    """What one rank's share of a model can do."""

    # Only rank 0 learns the size of the vocabulary.
    vocabulary_size: int
    can_batch: bool
    # Whether a batch pads every cache to the length of the longest.
    padded: bool
    # Whether every cache can be cut back to any length.
    trimmable: bool
    # Whether the device works on by itself while the host prepares the next step.
    asynchronous: bool
    footprint: Footprint
    # The bytes that the device has left for caches.
    capacity: int
    # Of the hidden state that a pipeline's stage sends on for each token.
    output_shape: tuple[int, ...] = ()
    # How many sequences can have a cache at once.
    max_sequences: int = UNLIMITED
    # Whether it rounds as llama.cpp's own tools do, given the same passes.
    mirrors_llama: bool = False
    has_disk_cache: bool = False


@dataclass(frozen=True, slots=True)
class Samples:
    """By row, and then by position."""

    tokens: list[int]
    scores: list[Scores | None]
    peak_bytes: int


@dataclass(frozen=True, slots=True)
class Result:
    """The result of a step, from all ranks."""

    samples: Samples | None
    # By rank. The intervals are by rank 0's clock.
    replies: list[list[Reply]]
    intervals: list[list[Interval]]
    # Since the step was submitted or the result before it was read, whichever was later.
    seconds: float
    slowest_stage_seconds: float


class ItemImporter(Protocol):
    """The receiving end of `ExportItem`, on a rank that is on standby."""

    slots: list[int]

    @property
    def done(self) -> bool:
        """Whether every rank has sent all that it will."""

    def receive(self, seconds: float, budget: int) -> tuple[Describe, list[bytes]] | None:
        """Waits for a KV chunk. If that completes an item, returns it with its outputs."""

    def close(self) -> None: ...


class LanguageEngine(Protocol):
    """One rank's share of a language model. Only the loop's thread calls it."""

    # The model's config.json.
    config: dict[str, Any]

    @property
    def kernel_seconds(self) -> float:
        """How long the latest forward pass spent in kernels, or 0 if the engine cannot tell."""

    def warm_up(self) -> Capabilities: ...

    def apply(self, operations: list[EngineOperation]) -> list[Reply]: ...

    def read_adapter(self, folder: str) -> Adapter:
        """Any thread may call this. Raises RejectedError unless the adapter suits the model."""

    def hold_adapters(self, adapters: list[Adapter]) -> None: ...

    def forward(self, step: Step) -> Tensor | None:
        """Runs this rank's layers, or queues them. A stage returns what the next one needs."""

    def sample(self, params: list[SamplingParams], step: Step) -> Callable[[], Samples]:
        """Queues sampling from the step's `hidden`, or else from the latest forward pass.

        Calling the result waits for the device. Until then, PENDING stands for these tokens.
        """

    def importer(self) -> ItemImporter: ...

    def release_memory(self) -> None:
        """Called when the runner goes idle."""


class VisionEncoder(Protocol):
    def layout(self, digest: bytes, data: bytes) -> Layout:
        """Decodes an image to find its token layout. Any thread may call this."""

    def encode(self, digest: bytes, data: bytes) -> Generator[bool, None, Features]:
        """Yields True after each short piece of work, and False while it waits."""


class LanguageParts(Protocol):
    """What only rank 0 needs of a language model."""

    def tokenizer(self) -> Tokenizer: ...

    def vision_encoder(self) -> VisionEncoder: ...

    def generation_config(self) -> dict[str, Any]:
        """The model's own sampling settings, as in generation_config.json."""

    def draft_engine(self) -> LanguageEngine | None:
        """The draft model, if one was asked for."""


@runtime_checkable
class SpeechEngine(Protocol):
    checkpoint: Checkpoint

    def warm_up(self) -> None: ...

    def transcribe(self, job: Job, checkpoint: Checkpoint) -> tuple[Output, Task]:
        """A job's first output, and its work. Any thread may call this."""

    def release_memory(self) -> None: ...


class DiffusionEngine(Protocol):
    checkpoint: Checkpoint

    def warm_up(self) -> None: ...

    def prepare(self, job: Job) -> tuple[Output, Task]:
        """A job's first output, and its work. Any thread may call this."""

    def follow(self) -> NoReturn: ...

    def release_memory(self) -> None: ...


Loaded = (
    tuple[LanguageEngine, LanguageParts]
    | EmbeddingEngine
    | RerankEngine
    | SpeechEngine
    | DiffusionEngine
)
