"""The messages between a node and its runner, under the JSON names of Go's `core/wire`.

The node leaves out a field that has its zero value, and the defaults here stand in for it.
"""

import base64
import dataclasses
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


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.7
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.05
    repetition_penalty: float = 1.0
    repetition_window: int = 20
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0


@dataclass(frozen=True)
class Prompt:
    messages: list[dict[str, str]] = field(repr=False)
    seed: int
    sampling: Sampling
    max_tokens: int = 0
    stop: list[str] = field(default_factory=list, repr=False)
    date: str = ""
    logprobs: bool = False
    top_logprobs: int = 0
    thinking: bool | None = None
    reasoning_effort: str = ""


@dataclass(frozen=True)
class Job:
    request: str
    attempt: int
    prompt: Prompt
    replay: list[int] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Cancel:
    request: str
    attempt: int


@dataclass(frozen=True)
class Budget:
    bytes: list[int]


Order = Start | Job | Cancel | Budget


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


class RejectedError(Exception):
    """A job is at fault. The message goes to its client, and to no log."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def parse_order(message: dict[str, Any]) -> Order:
    """Node and runner come from one binary, so anything unknown is a bug, and raises."""
    if "start" in message:
        start = dict(message["start"])
        if (version := start.pop("version")) != VERSION:
            raise ValueError(f"the node speaks protocol {version}, and this runner {VERSION}")
        start.update(shards=[Shard(**shard) for shard in start["shards"]])
        return Start(**start)
    if "job" in message:
        prompt = dict(message["job"]["prompt"])
        prompt.update(messages=prompt["messages"] or [], sampling=Sampling(**prompt["sampling"]))
        return Job(**message["job"] | {"prompt": Prompt(**prompt)})
    if "cancel" in message:
        return Cancel(**message["cancel"])
    if "budget" in message:
        return Budget(**message["budget"])
    raise ValueError(f"an order of no known kind: {list(message)}")


def to_json(value: object) -> object:
    """A report as Go's encoding/json reads it, without the fields that are None."""
    if dataclasses.is_dataclass(value):
        return {name: to_json(item) for name, item in vars(value).items() if item is not None}
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value
