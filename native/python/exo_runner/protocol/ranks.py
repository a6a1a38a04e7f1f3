"""The frames that travel around the ring of ranks. Rank 0 decides their content."""

from msgspec import Struct, field

from .kv import Operation, Reply
from .messages import Phase
from .trace import Interval

# A placeholder for the token that the previous step will sample. It lets a step be
# queued before that token is read, and never leaves rank 0.
PENDING = -2


class Tensor(Struct, frozen=True, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


class Overlay(Struct, frozen=True):
    """An image's part in one chunk of a prompt."""

    # Indices of image tokens in the chunk, and their float32 features by level. Level 0
    # replaces their embeddings. Deep-stack levels are added after the first layers, in order.
    places: list[int]
    features: Tensor
    # Whether the image tokens attend bidirectionally.
    bidirectional: bool = field(name="mutual")
    # If the image lies on a grid: each of the chunk's positions in time, in height and in width,
    # and how many of the rotary frequencies follow each of the three.
    positions: list[list[int]] = []
    sections: list[int] = []


class LowRank(Struct, frozen=True):
    """What an adapter adds to one projection: `scale * up(down(x))`. Both are [output, input]."""

    layer: int
    path: str
    down: Tensor
    up: Tensor
    scale: float


class Adapter(Struct, frozen=True, weakref=True):
    """A LoRA adapter. For one that a rank holds already, the digest is enough."""

    digest: str
    projections: list[LowRank] = []
    bytes: int = 0


class RankOutput(Struct, frozen=True, array_like=True):
    """What one rank adds to a step. The times are by its own clock."""

    arrived_us: int
    sent_us: int
    forward_us: int
    replies: list[Reply]
    intervals: list[Interval]


class Step(Struct, tag=True, omit_defaults=True):
    """One pass through a language model. Its return to rank 0 acknowledges it."""

    number: int = 0
    # What every rank reports from this step on.
    phase: Phase = Phase.DECODING
    # What happens to the caches first, in order.
    operations: list[Operation] = []
    # The sequences to advance, if any, and a row of tokens for each. Rows are equally long.
    sequences: list[int] = []
    tokens: list[list[int]] = []
    # At how many final positions of each row a token is sampled. In prefill that is none.
    samples: int = 0
    overlay: Overlay | None = None
    # The digest of the rows' adapter. If the adapters to hold have changed: all of those.
    adapter: str = ""
    adapters: list[Adapter] | None = None
    # What earlier images add to each row's positions, if anything.
    shifts: list[int] = []
    # The ranks that hold the only row's tokens already, and the position of the first of those.
    ahead: list[int] = []
    position: int = 0
    # The sequences for which to time this step.
    traced: list[int] = []
    # In a pipeline, what the rank before has computed.
    hidden: Tensor | None = None
    outputs: list[RankOutput] = []

    def __repr__(self) -> str:
        return f"Step({self.number})"  # Its tokens are a user's text.


class DenoisePass(Struct, tag=True):
    """One forward pass of a diffusion model, for one prompt and the whole image or one band."""

    number: int
    prompt: int
    geometry: tuple[int, int, int, bool]
    start: int
    stop: int
    # A `patch` pass attends to the other bands' KV, saved by an earlier pass that `stores`.
    patch: bool
    stores: bool
    traced: bool
    backwards: bool = False
    # The states between two blocks, or after the last the prediction.
    tensors: list[Tensor] = []
    # By rank.
    intervals: dict[int, list[Interval]] = {}

    @property
    def phase(self) -> str:
        return "async" if self.patch else "sync"


class AllGatherPart(Struct, frozen=True, tag=True):
    """One rank's part of an all-gather during start-up."""

    data: bytes


Frame = Step | DenoisePass | AllGatherPart
