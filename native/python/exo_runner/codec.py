"""Turns the node's JSON into orders, and reports into JSON."""

import base64
import dataclasses
from typing import Any

from .protocol.messages import (
    VERSION,
    Bias,
    Budget,
    Cancel,
    Delivery,
    Image,
    Job,
    Message,
    Order,
    Prompt,
    Recipient,
    Sampling,
    Shard,
    Start,
    TakeBack,
    Tool,
    ToolCall,
)


def parse_order(message: dict[str, Any]) -> Order:
    """Node and runner come from one binary, so anything unknown is a bug, and raises."""
    if "start" in message:
        start = dict(message["start"])
        if (version := start.pop("version")) != VERSION:
            raise ValueError(f"the node speaks protocol {version}, and this runner {VERSION}")
        start.update(shards=[Shard(**shard) for shard in start["shards"]])
        return Start(**start)
    if "job" in message:
        return Job(**message["job"] | {"prompt": _parse_prompt(**message["job"]["prompt"])})
    if "cancel" in message:
        return Cancel(**message["cancel"])
    if "take_back" in message:
        return TakeBack(**message["take_back"])
    if "budget" in message:
        return Budget(**message["budget"])
    raise ValueError(f"an order of no known kind: {list(message)}")


def _parse_prompt(**prompt: Any) -> Prompt:  # noqa: ANN401
    sampling = prompt["sampling"]
    sampling["bias"] = [Bias(**bias) for bias in sampling.get("bias", [])]
    messages = prompt.get("messages") or []
    for message in messages:
        message["calls"] = [ToolCall(**call) for call in message.get("calls", [])]
        images = message.get("images", [])
        message["images"] = [Image(each["at"], base64.b64decode(each["data"])) for each in images]
    prompt.update(
        messages=[Message(**message) for message in messages],
        sampling=Sampling(**sampling),
        tools=[Tool(**tool) for tool in prompt.get("tools", [])],
    )
    if delivery := prompt.get("delivery"):
        ranks = [Recipient(**rank) for rank in delivery["ranks"]]
        prompt["delivery"] = Delivery(**delivery | {"ranks": ranks})
    return Prompt(**prompt)


def to_json(value: object) -> object:
    """A report as Go's encoding/json reads it, without the fields that are None."""
    if dataclasses.is_dataclass(value):
        return {name: to_json(item) for name, item in vars(value).items() if item is not None}
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value
