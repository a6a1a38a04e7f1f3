"""KV transfer: exports this rank's layers of a cache, and imports those sent to it.

Both sides name a layer's cache by its slot, its place in the whole model's list. So neither needs
to know how the other is split.
"""

import functools
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Generic, Protocol

import msgspec

from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.kv import (
    Arrived,
    Backlog,
    BeginImport,
    BlockChunk,
    Describe,
    DiskOperation,
    EndExport,
    EndImport,
    Export,
    Exported,
    ExportItem,
    FindBlocks,
    Found,
    LoadBlocks,
    Loaded,
    PollImport,
    Reply,
    Slots,
    StoreBlock,
    TransferOperation,
)
from exo_runner.protocol.messages import Migration, Start

from .disk import Disk
from .importer import Importer, Layer
from .transport import Header, Transport

# A CPU writes this much fresh memory in about the time of one token.
_BYTES_BETWEEN_STEPS = 128 << 20

_FROM_DISK = "disk"

Chunk = tuple[Header, bytearray]


def node_socket() -> socket.socket:
    return socket.socket(fileno=5)


class Receiver(Protocol):
    """Writes the KV chunks of one transfer into the cache that waits for them."""

    def take(self, header: Header, body: bytes) -> None:
        """The transport's thread calls this, with the chunks of every transfer."""

    def count(self) -> int:
        """The number of tokens that have arrived for every slot."""

    def write(self, max_bytes: int) -> None: ...

    def finish(self, length: int, progress: Progress) -> None:
        """Leave the first `length` tokens in the cache, or only those that it began with."""


class BaseConnector(ABC, Generic[Layer]):
    """An engine adds how its caches turn into chunks, and back."""

    def __init__(self, slots: list[int], end_layer: int, layout: str, progress: Progress) -> None:
        """Only ranks with the same `layout` can read each other's chunks."""
        self.slots = slots
        self._end_layer = end_layer
        self._layout = layout
        self._progress = progress
        self._receivers: dict[int, Receiver] = {}
        self._importer: Importer[Layer] | None = None
        self.disk: Disk | None = None
        self._start: Start | None = None
        # By sequence: what has been read from disk, and waits for the parts that others have read.
        self._read: dict[int, list[BlockChunk]] = {}

    @property
    @abstractmethod
    def _is_portable(self) -> bool: ...

    @abstractmethod
    def _receiver(self, operation: BeginImport) -> Receiver: ...

    @abstractmethod
    def _pack_sequence(self, operation: Export, slots: list[int]) -> Iterator[Chunk]: ...

    @abstractmethod
    def _item_packer(self, described: Describe) -> Callable[[int], Chunk]:
        """The result packs a slot."""

    @abstractmethod
    def _unpack_item(self, described: Describe, header: Header, body: bytes) -> Layer: ...

    @abstractmethod
    def _add_item(self, described: Describe, layers: list[Layer]) -> bool: ...

    def open_disk(self, start: Start, config: object) -> bool:
        """Says whether this rank keeps blocks on disk. An edited `config` may change the KV."""
        if start.disk_cache and self._is_portable:
            first = start.rank if start.tensor else min(self.slots, default=0)
            share = first, first + (1 if start.tensor else len(self.slots))
            layout = self._layout, start.tensor and len(start.shards), repr(config)
            self.disk, self._start = Disk(start.disk_cache, layout, share), start
        return self.disk is not None

    def importer(self) -> Importer[Layer]:
        self._importer = Importer(self.slots, self._unpack_item, self._add_item, self._progress)
        _ = self._transport  # It listens from now on.
        return self._importer

    def do(self, operation: TransferOperation) -> list[Reply]:
        if isinstance(operation, DiskOperation):
            return self._do_on_disk(operation)
        match operation:
            case BeginImport(sequence):
                return [Slots(sequence, self._expect(operation))]
            case PollImport(sequences):
                return list(map(Arrived, sequences, self._count(sequences)))
            case EndImport(sequence, length):
                self._read.pop(sequence, None)
                self._receivers.pop(sequence).finish(length, self._progress)
                return []
            case Export(sequence):
                self._export(operation)
                return [Exported(sequence)] if operation.last else []
            case ExportItem() if self._is_portable:
                self._export_item(operation)
            case EndExport(migration):
                for address in self._addresses(migration):
                    self._send(address, ({"finished": self.slots}, bytearray()))
        return [Backlog(self._transport.backlog)]

    def _do_on_disk(self, operation: DiskOperation) -> list[Reply]:
        assert self.disk
        assert self._start
        self._progress.advance()
        match operation:
            case FindBlocks(sequence, names):
                return [Found(sequence, self.disk.share, self.disk.find(names))]
            case StoreBlock(sequence, name, previous, start, end, state):
                export = Export(sequence, _FROM_DISK, "", [], start, end, last=state)
                chunks = [
                    BlockChunk(
                        self._start.rank if self._start.tensor else head["slot"], head, bytes(body)
                    )
                    for head, body in self._pack_sequence(export, self.slots)
                ]
                self.disk.write(name, previous, chunks)
                return []
            case LoadBlocks():
                return [self._load(operation, self.disk, self._start.rank)]

    def _load(self, operation: LoadBlocks, disk: Disk, rank: int) -> Loaded:
        sequence, own = operation.sequence, range(*disk.share)
        if sequence not in self._receivers:
            expected = BeginImport(sequence, _FROM_DISK, 0, operation.end, operation.capacity)
            self._receivers[sequence] = self._receiver(expected)
        receiver = self._receivers[sequence]
        chunks = self._read.pop(sequence, []) + operation.passed
        for chunk in sorted(chunks, key=lambda each: each.header["start"]):
            if chunk.part in own:
                receiver.take(chunk.header | {"transfer": _FROM_DISK}, chunk.body)
        receiver.write(sys.maxsize)

        sources = (source for source in operation.sources if source.rank == rank)
        read = [chunk for source in sources for chunk in disk.read(source.name, source.share)]
        self._read[sequence] = [chunk for chunk in read if chunk.part in own]
        return Loaded(sequence, receiver.count(), [each for each in read if each.part not in own])

    @functools.cached_property
    def _transport(self) -> Transport:
        return Transport(node_socket(), self._take)

    def _expect(self, operation: BeginImport) -> list[int] | None:
        self._receivers[operation.sequence] = self._receiver(operation)
        if not self._is_portable:
            return None
        _ = self._transport  # It listens from now on.
        return self.slots

    def _take(self, header: Header, body: bytes) -> None:
        # Another layout would be misread. Without it, the prompt is prefilled here.
        if header["layout"] != self._layout and "finished" not in header:
            return
        if "item" in header or "finished" in header:
            if self._importer:
                self._importer.take(header, body)
            return
        for receiver in list(self._receivers.values()):
            receiver.take(header, body)

    def _count(self, sequences: list[int]) -> list[int]:
        waiting = [self._receivers[sequence] for sequence in sequences]
        for receiver in waiting:
            receiver.write(_BYTES_BETWEEN_STEPS // len(waiting))
        return [receiver.count() for receiver in waiting]

    def _export(self, operation: Export) -> None:
        common = {"generation": operation.generation, "transfer": operation.transfer}
        for recipient in operation.recipients:
            if slots := self._own(recipient.slots):
                for chunk in self._pack_sequence(operation, slots):
                    self._send(common | {"node": recipient.node}, chunk)

    def _export_item(self, operation: ExportItem) -> None:
        described, migration, outputs = (
            operation.description,
            operation.migration,
            operation.outputs,
        )
        pack = self._item_packer(described)
        common = {"item": msgspec.to_builtins(described), "optional": operation.optional}
        for address, rank in zip(self._addresses(migration), migration.ranks, strict=True):
            if outputs and rank.end_layer == self._end_layer:
                self._send(address | common, ({"outputs": len(outputs)}, bytearray().join(outputs)))
            for slot in self._own(rank.slots):
                self._send(address | common | {"slot": slot}, pack(slot))

    def _own(self, slots: list[int]) -> list[int]:
        return [slot for slot in slots if slot in self.slots]

    def _addresses(self, migration: Migration) -> list[Header]:
        common = {"generation": migration.generation, "transfer": migration.generation}
        return [common | {"node": rank.node} for rank in migration.ranks]

    def _send(self, address: Header, chunk: Chunk) -> None:
        header, body = chunk
        self._transport.send(address | header | {"layout": self._layout}, body)
        self._progress.advance()
