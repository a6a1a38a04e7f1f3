"""The messages between a node and its runner, under the JSON names of Go's `core/wire`.

The node leaves out a field that has its zero value, and the defaults here stand in for it.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

VERSION = 1


class Phase(StrEnum):
    CONNECTING = "connecting"
    LOADING = "loading"
    WARMING_UP = "warming_up"
    IDLE = "idle"
    PREFILLING = "prefilling"
    DECODING = "decoding"


@dataclass(frozen=True)
class Shard:
    start_layer: int
    end_layer: int
    ip: str
    ring_port: int
    plan_port: int
    devices: list[str] = field(default_factory=list)
    coordinator: str = ""


@dataclass(frozen=True)
class Start:
    dir: str
    context_length: int
    generation: str
    rank: int
    shards: list[Shard]
    transfer: str
    threads: int
    max_batch: int
    fast_synch: bool
    prefix_cache: bool = False
    speculation: bool = False
    draft_dir: str = ""
    tensor: bool = False
    open: bool = False
    sees: bool = False
    tower_dir: str = ""  # Unless the tower is among the model's own files.
    painter: str = ""  # The family of an image model.
    # What the ranks of this generation know each other by.
    secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class Bias:
    token: int
    bias: float


@dataclass(frozen=True)
class Sampling:
    """What is None is left to the model."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    repetition_window: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    bias: list[Bias] = field(default_factory=list)


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: str
    description: str = ""
    strict: bool = False


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    id: str | None = None


@dataclass(frozen=True)
class Image:
    # Where it stands in its message's content, in bytes of UTF-8.
    at: int
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Message:
    role: str
    content: str
    name: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str = ""
    images: list[Image] = field(default_factory=list)


@dataclass(frozen=True)
class Recipient:
    node: str
    slots: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Delivery:
    request: str
    attempt: int
    generation: str
    start: int
    ranks: list[Recipient]


@dataclass(frozen=True)
class Prompt:
    messages: list[Message] = field(repr=False)
    seed: int
    sampling: Sampling
    max_tokens: int = 0
    stop: list[str] = field(default_factory=list, repr=False)
    date: str = ""
    logprobs: bool = False
    top_logprobs: int = 0
    thinking: bool | None = None
    reasoning_effort: str = ""
    thinking_budget: int = 0
    task: Literal["", "complete", "embed", "count", "load", "read_ahead", "draw"] = ""
    texts: list[str] = field(default_factory=list, repr=False)
    tokens: list[int] = field(default_factory=list, repr=False)
    truncate: bool = False
    tools: list[Tool] = field(default_factory=list, repr=False)
    callable: list[str] = field(default_factory=list, repr=False)
    tool_use: Literal["", "required", "none"] = ""
    single_call: bool = False
    schema: str = field(default="", repr=False)
    benchmark: bool = False
    no_prefix_cache: bool = False
    trace: bool = False
    caller: str = ""
    group: str = ""
    cache_salt: str = field(default="", repr=False)
    delivery: Delivery | None = None
    drawing: dict[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Job:
    request: str
    attempt: int
    prompt: Prompt
    replay: list[int] = field(default_factory=list, repr=False)
    may_delegate: bool = False


@dataclass(frozen=True)
class Cancel:
    request: str
    attempt: int


@dataclass(frozen=True)
class TakeBack:
    request: str
    attempt: int


@dataclass(frozen=True)
class Budget:
    bytes: list[int]


Order = Start | Job | Cancel | TakeBack | Budget


@dataclass(frozen=True)
class Logprob:
    bytes: bytes
    logprob: float
    top: list["Logprob"] | None = None


@dataclass(frozen=True)
class Prefill:
    done: int
    total: int


Reason = Literal["stop", "length", "rejected", "error"]


@dataclass(frozen=True)
class Finish:
    reason: Reason
    stop_string: str | None = None
    error: str | None = None
    field: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_rate: float | None = None
    generation_rate: float | None = None
    peak_bytes: int | None = None
    cached_tokens: int | None = None
    drafted_tokens: int | None = None
    accepted_tokens: int | None = None
    reasoning_tokens: int | None = None
    embeddings: list[bytes] | None = None
    too_long: bool | None = None
    context_length: int | None = None
    overloaded: bool | None = None
    delegated_tokens: int | None = None


@dataclass(frozen=True)
class Span:
    name: str
    category: str
    rank: int
    start_us: int
    duration_us: int


@dataclass(frozen=True)
class Trace:
    sent_us: int
    spans: list[Span]


@dataclass(frozen=True)
class Picture:
    index: int
    partial: int
    partials: int
    width: int
    height: int
    data: bytes = field(repr=False)
    steps: int
    took_us: int
    text_tokens: int
    image_tokens: int


@dataclass(frozen=True)
class Output:
    request: str
    attempt: int
    position: int
    tokens: list[int] | None = None
    text: str | None = None
    logprobs: list[Logprob] | None = None
    prefill: Prefill | None = None
    finish: Finish | None = None
    reasoning: str | None = None
    calls: list[ToolCall] | None = None
    trace: Trace | None = None
    picture: Picture | None = None


@dataclass(frozen=True)
class Load:
    running: int = 0
    waiting: int = 0
    # The share of the tightest rank's budget that the running jobs take, in thousandths.
    cache_use: int = 0


@dataclass(frozen=True)
class Need:
    """Without tokens, it says that the job waits no more."""

    request: str
    attempt: int
    tokens: list[int] | None = field(default=None, repr=False)
    start: int | None = None
    slots: list[list[int]] | None = None


class RejectedError(Exception):
    """A job is at fault. The message goes to its client, and to no log."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class TooLongError(RejectedError):
    """A prompt is beyond the context. Each dialect has its own words for the two counts."""

    def __init__(self, field: str, message: str, tokens: int, context_length: int) -> None:
        super().__init__(field, message)
        self.tokens = tokens
        self.context_length = context_length
