"""MLX's caches as KV chunks."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import ArraysCache, RotatingKVCache

from exo_runner.engines.kv_transfer.connector import BaseConnector, Chunk
from exo_runner.engines.kv_transfer.transport import Header
from exo_runner.engines.mlx import parts
from exo_runner.engines.mlx.caches import Caches
from exo_runner.engines.mlx.model import Cache, Model
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.kv import BeginImport, Describe, Export

from .packing import pack, unpack
from .receiver import Receiver

_CHUNK_BYTES = 8 << 20
# The kinds of state whose fields are only arrays and numbers.
_PORTABLE = (RotatingKVCache, ArraysCache)


class Connector(BaseConnector[list[Any]]):
    def __init__(self, model: Model, caches: Caches, progress: Progress) -> None:
        end_layer = model.first_layer + len(model.layers)
        super().__init__(model.slots, end_layer, f"mlx, {model.kv_bits} bits", progress)
        self._model = model
        self._caches = caches

    @property
    def _is_portable(self) -> bool:
        return all(type(part) in _PORTABLE for part in parts.stateful(self.prototype))

    @functools.cached_property
    def prototype(self) -> Cache:
        """A short cache that shows this rank's dtypes and shapes."""
        cache = self._model.new_cache()
        self._model.forward(mx.zeros((1, 1), mx.int32), cache)
        return cache

    def _receiver(self, operation: BeginImport) -> Receiver:
        cache = self._caches.select([operation.sequence])
        return Receiver(operation, self.slots, cache, self.prototype)

    def _pack_sequence(self, operation: Export, slots: list[int]) -> Iterator[Chunk]:
        layers = dict(zip(self.slots, self._caches.select([operation.sequence]), strict=True))
        for slot in slots:
            yield from _pack_layer(operation, slot, layers[slot])

    def _item_packer(self, described: Describe) -> Callable[[int], Chunk]:
        kind, held = _parts_in(described), iter(self._caches.item(described.item))
        layers = {
            slot: list(itertools.islice(held, len(kind([layer]))))
            for slot, layer in zip(self.slots, self.prototype, strict=True)
        }

        def pack_slot(slot: int) -> Chunk:
            body = bytearray()
            tree = pack(layers[slot] if described.keys else list(map(vars, layers[slot])), body)
            return {"parts": tree}, body

        return pack_slot

    def _unpack_item(self, described: Describe, header: Header, body: bytes) -> list[Any]:
        prototypes = _parts_in(described)([self.prototype[self.slots.index(header["slot"])]])
        if described.keys:
            like = [parts.span_of(part, 0, 1) for part in prototypes]
            spans = list(map(tuple, unpack(header["parts"], body, like)))
            mx.eval(spans)
            return spans
        states = list(map(parts.snapshot_of, prototypes))
        fields = unpack(header["parts"], body, list(map(vars, prototypes)))
        for state, own in zip(states, fields, strict=True):
            vars(state).update(own)
        mx.eval([state.state for state in states])
        return states

    def _add_item(self, described: Describe, layers: list[list[Any]]) -> bool:
        add = self._caches.add_span if described.keys else self._caches.add_snapshot
        add(described.item, list(itertools.chain(*layers)))
        return True


def _pack_layer(operation: Export, slot: int, layer: object) -> Iterator[Chunk]:
    growing = parts.growing([layer])
    token_bytes = sum(array.nbytes for part in growing for array in parts.span_of(part, 0, 1))
    step = max(_CHUNK_BYTES // max(token_bytes, 1), 1)
    for start in range(operation.start, operation.end, step):
        end, body = min(start + step, operation.end), bytearray()
        spans = pack([parts.span_of(part, start, end) for part in growing], body)
        header = {"slot": slot, "start": start, "end": end, "spans": spans}
        if operation.last and end == operation.end:
            state = [vars(parts.snapshot_of(part)) for part in parts.stateful([layer])]
            header["state"] = pack(state, body)
        yield header, body


def _parts_in(described: Describe) -> Callable[[Cache], list[parts.Part]]:
    return parts.growing if described.keys else parts.stateful
