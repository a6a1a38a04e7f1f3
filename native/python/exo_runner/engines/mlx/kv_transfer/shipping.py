"""Sends this rank's layers of a cache, and takes in those that are sent to it.

Both sides name a layer's cache by its slot, its place in the whole model's list. So neither needs
to know how the other is split.
"""

import functools
import socket
from collections.abc import Callable

import mlx.core as mx
from mlx_lm.models.cache import ArraysCache, RotatingKVCache

from exo_runner.engines.mlx import parts
from exo_runner.engines.mlx.caches import Caches
from exo_runner.engines.mlx.model import Cache, Whole
from exo_runner.protocol.heartbeat import Heartbeat

from .arrivals import Arrivals
from .errands import Adopt, Errand, Expect, Export
from .packing import pack
from .post import Header, Post

_PARCEL_BYTES = 8 << 20
# A processor writes so much fresh memory in about the time of a token.
_BYTES_BETWEEN_STEPS = 128 << 20
# The kinds of state whose fields are only arrays and numbers.
_PORTABLE = (RotatingKVCache, ArraysCache)


class Shipping:
    def __init__(
        self,
        model: Whole,
        caches: Caches,
        heartbeat: Heartbeat,
        connect: Callable[[], socket.socket],
    ) -> None:
        self._model = model
        self._caches = caches
        self._heartbeat = heartbeat
        self._connect = connect
        self._arrivals: dict[int, Arrivals] = {}

    def do(self, errand: Errand) -> object:
        """Returns this rank's answer, if the errand wants one."""
        match errand:
            case Expect():
                return self._expect(errand)
            case Export():
                self._export(errand)
            case Adopt():
                self._arrivals.pop(errand.sequence).finish(errand.length, self._heartbeat)
            case _:
                return self._count(errand.sequences)
        return None

    @functools.cached_property
    def _post(self) -> Post:
        return Post(self._connect(), self._take)

    @functools.cached_property
    def _specimen(self) -> Cache:
        """A cache with the types that this rank's have. It is never evaluated."""
        cache = self._model.new_cache()
        self._model.forward(mx.zeros((1, 1), mx.int32), cache)
        return cache

    def _expect(self, errand: Expect) -> list[int] | None:
        cache, slots = self._caches.select([errand.sequence]), self._model.slots
        self._arrivals[errand.sequence] = Arrivals(errand, slots, cache, self._specimen)
        if not all(type(part) in _PORTABLE for part in parts.stateful(self._specimen)):
            return None
        _ = self._post  # It listens from now on.
        return slots

    def _take(self, header: Header, body: bytes) -> None:
        for arrivals in list(self._arrivals.values()):
            arrivals.take(header, body)

    def _count(self, sequences: list[int]) -> list[int]:
        waiting = [self._arrivals[sequence] for sequence in sequences]
        for arrivals in waiting:
            arrivals.write(_BYTES_BETWEEN_STEPS // len(waiting))
        return [arrivals.count() for arrivals in waiting]

    def _export(self, errand: Export) -> None:
        layers = dict(zip(self._model.slots, self._caches.select([errand.sequence]), strict=True))
        for node, slots in errand.recipients:
            address = {"node": node, "generation": errand.generation, "transfer": errand.transfer}
            for slot in filter(layers.__contains__, slots):
                self._export_layer(errand, layers[slot], address | {"slot": slot})
                self._heartbeat.advance()

    def _export_layer(self, errand: Export, layer: object, address: Header) -> None:
        growing = parts.growing([layer])
        token_bytes = sum(array.nbytes for part in growing for array in parts.span_of(part, 0, 1))
        step = max(_PARCEL_BYTES // max(token_bytes, 1), 1)
        for start in range(errand.start, errand.end, step):
            end, body = min(start + step, errand.end), bytearray()
            spans = pack([parts.span_of(part, start, end) for part in growing], body)
            header = address | {"start": start, "end": end, "spans": spans}
            if errand.last and end == errand.end:
                state = [vars(parts.snapshot_of(part)) for part in parts.stateful([layer])]
                header["state"] = pack(state, body)
            self._post.send(header, body)
