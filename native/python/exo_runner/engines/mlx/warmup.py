"""Tries a rank's share of a model out, and finds what it can do and what its caches cost."""

import dataclasses
import sys
from dataclasses import dataclass
from typing import Any

import mlx.core as mx

from exo_runner.protocol.heartbeat import Heartbeat
from exo_runner.scheduler.memory import UNLIMITED, Footprint
from exo_runner.stage import fill_by_layer

from . import parts
from .caches import Caches
from .model import Whole


@dataclass(frozen=True)
class Abilities:
    # Only rank 0 learns the size of the vocabulary.
    vocabulary_size: int
    can_batch: bool
    # Whether a batch pads every cache to the length of the longest.
    padded: bool
    # Whether every cache can be cut back to any length.
    trimmable: bool
    footprint: Footprint
    # The bytes that the device has left for caches.
    room: int

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, message: dict[str, Any]) -> "Abilities":
        return cls(footprint=Footprint(**message.pop("footprint")), **message)


def warm_up(model: Whole, rank: int, heartbeat: Heartbeat) -> Abilities:
    """Run each shape of step once, since a GPU compiles its kernels on first use.

    Each stage of a pipeline does so alone, so none waits without progress while a slower one is
    still loading. The ranks of a tensor split do so together, and each of them as rank 0.
    """

    def step(caches: Caches, sequences: list[int], length: int) -> mx.array:
        cache = caches.select(sequences)
        tokens = mx.zeros((len(sequences), length), mx.int32)
        result = model.forward(tokens, cache, None if rank == 0 else mx.ones_like)
        fill_by_layer(cache, heartbeat)
        return result

    def batch_error(*, padded: bool) -> Exception | None:
        caches = Caches(model.new_cache, padded=padded)
        try:
            step(caches, [0], 1)
            step(caches, [0, 1], 1)
            step(caches, [0, 1, 2], 1)  # Two rows may broadcast over two heads by chance.
            caches.select([0])
        except Exception as error:  # mlx-lm has no way to ask, and models refuse in many ways.
            return error
        return None

    caches = Caches(model.new_cache, padded=False)
    step(caches, [0], 4)
    result = step(caches, [0], 1)
    if rank == 0:
        result = model.head(result, 1)
    mx.eval(result)
    cache = caches.select([0])

    padded, can_batch = batch_error(padded=False) is not None, True
    if padded and (error := batch_error(padded=True)):
        print(f"this model cannot batch, so jobs take turns: {error!r}", file=sys.stderr)
        can_batch = False
    elif padded:
        # A padded rotating cache forgets the tokens that a plain one keeps for ever.
        can_batch = not any(getattr(part, "keep", 0) for part in parts.stateful(cache))
    return Abilities(
        vocabulary_size=result.shape[-1] if rank == 0 else 0,
        can_batch=can_batch,
        padded=padded,
        trimmable=not parts.stateful(cache),
        footprint=Footprint.of(cache),
        room=_room_on_device(),
    )


def _room_on_device() -> int:
    """A node knows its machine's memory, but not how much of it a GPU may use."""
    if mx.default_device() == mx.cpu:
        return UNLIMITED
    info = mx.device_info()
    if mx.metal.is_available():
        # Metal's figure is advice: a model that was placed beyond it still needs a cache.
        room = max(int(info["max_recommended_working_set_size"]) - mx.get_active_memory(), 2 << 30)
    else:
        room = int(info["free_memory"]) + mx.get_cache_memory()
    return room // 4 * 3  # The rest is working space.
