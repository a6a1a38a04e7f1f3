"""The messages between a node and its runner.

The node leaves out a field that has its zero value, and the defaults here stand in for it.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

VERSION = 1


class _Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Node and runner come from one binary, so an unknown field is a bug."""


class _Private(_Record, frozen=True):
    """It holds a user's text or a secret, which no traceback may show."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class Phase(StrEnum):
    CONNECTING = "connecting"
    LOADING = "loading"
    WARMING_UP = "warming_up"
    STANDBY = "standby"
    MIGRATED = "migrated"
    IDLE = "idle"
    PREFILLING = "prefilling"
    DECODING = "decoding"


class Shard(_Record, frozen=True):
    start_layer: int
    end_layer: int
    ip: str
    ring_port: int
    plan_port: int
    devices: list[str] = []
    coordinator: str = ""
    # What placement has set aside for its KV.
    cache_bytes: int = 0


class DiskCache(_Private, frozen=True):
    dir: str
    bytes: int
    # It is the node's own, and differs for each model and release.
    secret: str


class Start(_Private, frozen=True):
    version: int
    dir: str
    context_length: int
    generation: str
    rank: int
    shards: list[Shard]
    transfer: str
    threads: int
    max_batch: int  # Zero leaves it to the scheduler.
    fast_synch: bool
    prefix_cache: bool = False
    disk_cache: DiskCache | None = None
    speculation: bool = False
    draft_dir: str = ""
    # The parts of a GGUF model, and of its draft model, in order.
    weights: list[str] = []
    draft_weights: list[str] = []
    kv_bits: Literal[4, 8, 16] = 16
    tensor: bool = False
    # Whether a tensor split's collectives may travel in the clear.
    open: bool = False
    multimodal: bool = False
    tower_dir: str = ""  # Empty if the vision tower is among the model's files.
    diffusion_family: str = ""  # Empty for other models.
    pooling: Literal["", "embedding", "reranker"] = ""  # Empty for a model that generates.
    # The ranks of this generation derive their TLS certificate from it.
    secret: str = ""
    # Whether the generation has yet to take over, so that this rank loads but does not connect.
    standby: bool = False

    def __post_init__(self) -> None:
        if self.version != VERSION:
            raise ValueError(f"the node speaks protocol {self.version}, and this runner {VERSION}")


class Bias(_Record, frozen=True):
    token: int
    bias: float


class Sampling(_Record, frozen=True):
    """What is None is left to the model."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    repetition_window: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    bias: list[Bias] = []


class Tool(_Record, frozen=True):
    name: str
    parameters: str
    description: str = ""
    strict: bool = False


class ToolCall(_Record, frozen=True):
    name: str
    arguments: str
    id: str | None = None
    # Whether later outputs bring more of its arguments.
    open: bool = False


class Image(_Private, frozen=True):
    # Where it stands in its message's content, in bytes of UTF-8.
    at: int
    data: bytes


class Message(_Private, frozen=True):
    role: str
    content: str
    name: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = []
    call_id: str = ""
    images: list[Image] = []


class Recipient(_Record, frozen=True):
    node: str
    slots: list[int] = []


class Successor(_Record, frozen=True):
    """A rank on standby."""

    node: str
    end_layer: int
    slots: list[int] = []


class Migration(_Record, frozen=True):
    """Asks rank 0 to have all caches copied to the generation that is to take over."""

    generation: str
    # If there are none, a migration under way is abandoned.
    ranks: list[Successor] = []


class KVDestination(_Record, frozen=True):
    request: str
    attempt: int
    generation: str
    start: int
    ranks: list[Recipient]


class ImageRequest(_Private, frozen=True):
    """A request for images. Where it has a zero, the model's own setting applies."""

    prompt: str
    width: int
    height: int
    count: int = 1
    quality: Literal["low", "medium", "high"] = "medium"
    format: str = "png"
    compression: int = 0
    partials: int = 0
    negative: str = ""
    steps: int = 0
    sync_steps: int = 0
    guidance: float = 0.0
    original: bytes = b""


class Pooling(_Private, frozen=True):
    """The options for embedding and reranking. A limit of zero is none."""

    first: int = 0  # The index of the job's first text among those of its request.
    max_tokens: int = 0
    keep_end: bool = False
    query: str = ""
    instruction: str = ""
    max_query_tokens: int = 0
    max_document_tokens: int = 0


class Transcription(_Private, frozen=True):
    audio: bytes
    language: str = ""
    translate: bool = False
    prompt: str = ""
    temperature: float = 0.0
    words: bool = False


class AdapterName(_Record, frozen=True):
    model: str
    revision: str = ""
    stamp: str = ""


class Grammar(_Private, frozen=True):
    """Exactly one field is set."""

    regex: str = ""
    choices: list[str] = []
    rules: str = ""  # In GBNF or Lark.


class SourceFile(_Private, frozen=True):
    name: str
    text: str


class Infill(_Private, frozen=True):
    suffix: str = ""
    files: list[SourceFile] = []
    min_indent: int = 0


_LanguageTask = Literal["", "complete", "count", "tokenize", "detokenize", "read_ahead"]


class Prompt(_Private, frozen=True):
    messages: list[Message] = []
    seed: int = 0
    sampling: Sampling = Sampling()
    max_tokens: int = 0
    # Bounds the prompt and the answer together, if it is below the context and not zero.
    context_limit: int = 0
    stop: list[str] = []
    date: str = ""
    logprobs: bool = False
    top_logprobs: int = 0
    thinking: bool | None = None
    reasoning_effort: str = ""
    thinking_budget: int = 0
    task: _LanguageTask | Literal["load", "embed", "rerank", "transcribe", "draw"] = ""
    texts: list[str] = []
    tokens: list[int] = []
    truncate: bool = False
    tools: list[Tool] = []
    callable: list[str] = []
    tool_use: Literal["", "required", "none"] = ""
    single_call: bool = False
    adapter: AdapterName | None = None
    stream_calls: bool = False
    schema: str = ""
    grammar: Grammar | None = None
    infill: Infill | None = None
    no_special_tokens: bool = False
    echo: bool = False
    ignore_eos: bool = False
    min_tokens: int = 0
    stop_tokens: list[int] = []
    benchmark: bool = False
    no_prefix_cache: bool = False
    trace: bool = False
    # For fair scheduling. A group is the jobs of one API request, such as its `n` choices.
    caller: str = ""
    group: str = ""
    cache_salt: str = ""
    kv_destination: KVDestination | None = None
    image_request: ImageRequest | None = None
    pooling: Pooling = Pooling()
    transcription: Transcription | None = None


class Job(_Private, frozen=True):
    request: str
    attempt: int
    prompt: Prompt
    replay: list[int] = []
    may_prefill_remotely: bool = False
    adapter_dir: str = ""


class Cancel(_Record, frozen=True):
    request: str
    attempt: int


class CancelRemotePrefill(_Record, frozen=True):
    request: str
    attempt: int


class Budget(_Record, frozen=True):
    bytes: list[int]


class Route(_Record, frozen=True):
    """Where a generation's channel listens, and where it finds the next rank, the best first."""

    generation: str
    listen: list[str]
    dial: list[str]


class Command(_Record, frozen=True):
    """What a node sends. Exactly one field is set."""

    start: Start | None = None
    job: Job | None = None
    cancel: Cancel | None = None
    cancel_remote_prefill: CancelRemotePrefill | None = None
    budget: Budget | None = None
    route: Route | None = None
    migrate: Migration | None = None
    # The generation has ended. The rank keeps its weights and caches for another `start`.
    detach: bool = False


class Logprob(_Record, frozen=True):
    bytes: bytes
    logprob: float
    top: list["Logprob"] | None = None


class Prefill(_Record, frozen=True):
    done: int
    total: int


Reason = Literal["stop", "length", "rejected", "error"]


class Finish(_Record, frozen=True):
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
    scores: list[float] | None = None
    tokens: list[int] | None = None
    pieces: list[str] | None = None
    too_long: bool | None = None
    context_length: int | None = None
    overloaded: bool | None = None
    remote_tokens: int | None = None


class Span(_Record, frozen=True):
    name: str
    category: str
    rank: int
    start_us: int
    duration_us: int


class Trace(_Record, frozen=True):
    sent_us: int
    spans: list[Span]


class Picture(_Private, frozen=True):
    index: int
    partial: int
    partials: int
    width: int
    height: int
    data: bytes
    steps: int
    took_us: int
    text_tokens: int
    image_tokens: int


class Word(_Private, frozen=True):
    start_ms: int
    end_ms: int
    text: str


class Segment(_Private, frozen=True):
    start_ms: int
    end_ms: int
    text: str
    tokens: list[int]
    seek: int
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] = []


class Transcript(_Private, frozen=True):
    language: str
    duration_ms: int
    segments: list[Segment] = []


class Output(_Record, frozen=True):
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
    more: ToolCall | None = None
    echo: list[Logprob] | None = None
    trace: Trace | None = None
    picture: Picture | None = None
    transcript: Transcript | None = None


class Load(_Record, frozen=True):
    running: int
    waiting: int
    # The share of the tightest rank's budget that the running jobs take, in thousandths.
    cache_use: int


class RemotePrefill(_Private, frozen=True):
    """Asks the node for remote prefill. Without tokens, it withdraws the request."""

    request: str
    attempt: int
    tokens: list[int] | None = None
    start: int | None = None
    slots: list[list[int]] | None = None


class Beat(_Record, frozen=True):
    phase: Phase
    progress: int
    layers_loaded: int
    gpu_bytes: int
    # The operations that have run without exo's kernels, and so far slower.
    fallbacks: list[str] = []
    # The neighbouring ranks whose links are down.
    unreachable: list[int] = []
    # How many times it has been started again, which tells what generation the phase is of.
    restarts: int = 0
    # On standby: where its caches are in the whole model's list.
    slots: list[int] = []


class Raised(_Record, frozen=True):
    error: str
    # Whether the runner lost another rank.
    ring: bool


class Report(_Record, frozen=True):
    """What a runner sends. Exactly one field is set."""

    beat: Beat | None = None
    step: list[Output] | None = None
    load: Load | None = None
    remote_prefill: RemotePrefill | None = None
    raised: Raised | None = None
