"""Starts the engine for GGUF models."""

import contextlib
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from exo_runner.distributed.channel import Channel
from exo_runner.protocol.engine import Loaded, Tokenizer, VisionEncoder
from exo_runner.protocol.heartbeat import DeviceStatus, Progress
from exo_runner.protocol.messages import Start

from . import embedding
from .device import Device, gpu_bytes
from .engine import Engine
from .model import Model
from .tokenizer import read_tokenizer

# By their names in generation_config.json.
_SAMPLING = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repetition_penalty": "penalty_repeat",
}

_device: Device


def use_device(start: Start, device: str, native: Path | None) -> None:
    global _device
    if native is None:
        raise ValueError("this runtime needs --library")
    _device = Device.open(native, device, start.threads)
    print(f"llama.cpp: {_device}", file=sys.stderr)


def device_status() -> DeviceStatus:
    return DeviceStatus(gpu_bytes(), [])


def load(start: Start, channel: Channel | None, progress: Progress) -> Loaded:
    if start.tensor or start.transfer not in ("", "float32"):
        raise ValueError("a GGUF model is split only as a pipeline, in float32")
    shard = start.shards[start.rank]
    layers = range(shard.start_layer, shard.end_layer)
    model = Model(_device, start.weights, layers, shard.cache_bytes, progress)
    if start.pooling:
        pooler = embedding.Reranker if start.pooling == "reranker" else embedding.Embedder
        return pooler(start, model, progress)
    return Engine(start, model, progress), _Parts(start, model, progress)


class _Parts:
    def __init__(self, start: Start, model: Model, progress: Progress) -> None:
        self._start = start
        self._model = model
        self._progress = progress

    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self._model)

    def generation_config(self) -> dict[str, Any]:
        stated = {}
        for name, key in _SAMPLING.items():
            with contextlib.suppress(ValueError):
                stated[name] = float(self._model.metadata(f"general.sampling.{key}") or "")
        return stated

    def vision_encoder(self) -> VisionEncoder:
        raise ValueError("a GGUF model takes no images")

    def draft_engine(self) -> Engine | None:
        start = self._start
        if not start.draft_weights:
            return None
        model = Model(_device, start.draft_weights, None, 0, self._progress)
        return Engine(replace(start, shards=start.shards[:1]), model, self._progress)
