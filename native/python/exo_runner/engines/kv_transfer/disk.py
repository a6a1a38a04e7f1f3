"""Blocks of KV on disk, encrypted, within a bound that all of a node's runners share.

A file's name and its key both derive from the node's secret and from the prefix that it belongs to.
So even with the secret, only someone who knows a prompt can find or read its blocks.
"""

import contextlib
import hmac
import os
import queue
import re
import secrets
import shutil
import sys
import threading
import time
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from exo_runner.protocol.kv import BlockChunk, Share
from exo_runner.protocol.messages import DiskCache

_NONCE_BYTES = 12
# Blocks that wait for a slow disk. Beyond this they are dropped, rather than hold up a step.
_MAX_UNWRITTEN_BYTES = 256 << 20
_MIN_FREE_BYTES = 2 << 30
# Other runners write to the folder too, so its size is counted again this often.
_RECOUNT_SECONDS = 5.0
# A block counts as used just before the one that it follows, so a prefix loses its end first.
_STEP_NS = 1_000_000

_SHARE = re.compile(r"(\d+)-(\d+)")


class Disk:
    def __init__(self, settings: DiskCache, layout: object, share: Share) -> None:
        """Blocks are found only under the `layout` that they were written with."""
        self.share = share
        self._folder, self._limit = Path(settings.dir), settings.bytes
        self._secret = hmac.digest(
            settings.secret.encode(), msgspec.json.encode(layout, order="sorted"), "sha256"
        )
        self._unwritten: queue.Queue[tuple[bytes, bytes, bytes]] = queue.Queue()
        self._queued_bytes = self._written_bytes = 0
        self._size, self._counted_at = 0, -_RECOUNT_SECONDS
        self._has_warned = False
        threading.Thread(target=self._work, name="disk", daemon=True).start()

    def find(self, names: list[bytes]) -> list[list[Share]]:
        """The shares that there are of each block. They count as used now."""
        now, folders = time.time_ns(), (_SHARE.fullmatch(f.name) for f in self._folder.glob("*"))
        shares = [(int(found[1]), int(found[2])) for found in folders if found]
        return [
            [share for share in shares if _touch(self._path(name, share), now - n * _STEP_NS)]
            for n, name in enumerate(names)
        ]

    def read(self, name: bytes, share: Share) -> list[BlockChunk]:
        """Nothing, if the file is missing or damaged."""
        path = self._path(name, share)
        try:
            data = memoryview(path.read_bytes())
            plain = self._cipher(name).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        except (OSError, InvalidTag, ValueError):
            with contextlib.suppress(OSError):
                path.unlink()
            return []
        return msgspec.msgpack.decode(plain, type=list[BlockChunk])

    def write(self, name: bytes, previous: bytes, chunks: list[BlockChunk]) -> None:
        if self._queued_bytes - self._written_bytes < _MAX_UNWRITTEN_BYTES:
            plain = msgspec.msgpack.encode(chunks)
            self._queued_bytes += len(plain)
            self._unwritten.put((name, previous, plain))

    def flush(self) -> None:
        self._unwritten.join()

    def _work(self) -> None:
        while True:
            name, previous, plain = self._unwritten.get()
            try:
                self._store(name, previous, plain)
            except (OSError, OverflowError) as error:
                if not self._has_warned:
                    print(f"cannot write to the disk cache: {error}", file=sys.stderr)
                self._has_warned = True
            self._written_bytes += len(plain)
            del plain
            self._unwritten.task_done()

    def _store(self, name: bytes, previous: bytes, plain: bytes) -> None:
        path = self._path(name, self.share)
        for folder in (self._folder, path.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        used = time.time_ns()
        with contextlib.suppress(FileNotFoundError):
            used = self._path(previous, self.share).stat().st_mtime_ns - _STEP_NS
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = self._cipher(name).encrypt(nonce, plain, None)
        if not self._make_room(len(nonce) + len(sealed), used):
            return
        # A draft that a crash leaves is evicted like any other file.
        draft = path.with_name(f"{nonce.hex()}.partial")
        try:
            with draft.open("xb") as file:
                file.writelines([nonce, sealed])
            _touch(draft, used)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        self._size += len(nonce) + len(sealed)

    def _make_room(self, size: int, used: int) -> bool:
        """Evicts only what was used earlier."""
        free = shutil.disk_usage(self._folder).free - _MIN_FREE_BYTES
        is_recent = time.monotonic() - self._counted_at < _RECOUNT_SECONDS
        if is_recent and size <= min(self._limit - self._size, free):
            return True
        files = []
        for path in self._folder.glob("*/*"):
            with contextlib.suppress(FileNotFoundError):
                state = path.stat()
                files.append((state.st_mtime_ns, state.st_size, path))
        self._size, self._counted_at = sum(each[1] for each in files), time.monotonic()
        limit = min(self._limit, self._size + free)
        for its_use, its_size, path in sorted(files):
            if self._size + size <= limit or size > limit or its_use >= used:
                break
            path.unlink(missing_ok=True)
            self._size -= its_size
        return self._size + size <= limit

    def _path(self, name: bytes, share: Share) -> Path:
        hidden = hmac.digest(self._secret, b"name" + name, "sha256").hex()
        return self._folder / f"{share[0]}-{share[1]}" / hidden

    def _cipher(self, name: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self._secret, b"key" + name, "sha256"))


def _touch(path: Path, used_ns: int) -> bool:
    try:
        os.utime(path, ns=(used_ns, used_ns))
    except OSError:
        return False
    return True
