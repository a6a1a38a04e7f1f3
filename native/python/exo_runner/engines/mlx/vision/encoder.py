"""The vision encoder. It runs on rank 0, and loads lazily with the first image."""

import contextlib
import functools
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import mlx.core as mx
import numpy as np
from mlx.nn.layers.base import Module as Base

import exo_kernels
from exo_runner.engines.mlx import device
from exo_runner.engines.mlx.folder import readable
from exo_runner.engines.mlx.model import Module
from exo_runner.protocol.engine import Features, Tokenizer
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.images import Layout

from .hooks import intercepted

if TYPE_CHECKING:
    from .families import Prepared

CACHE_BYTES = 128 << 20
_CACHED_LAYOUTS = 1024


class Encoder:
    """Both caches are keyed by a digest of the whole file, which covers its dimensions."""

    def __init__(
        self, folder: Path, separate: Path | None, tokenizer: Tokenizer, progress: Progress
    ) -> None:
        """`separate` is the folder with the vision tower, if the model's `folder` lacks one."""
        self._folder, self._separate = folder, separate
        self._tokenizer = tokenizer
        self._progress = progress
        self._decoding = ThreadPoolExecutor(1, "images")
        self._laying_out = threading.Lock()
        self._layouts: OrderedDict[bytes, Layout] = OrderedDict()
        self._features: OrderedDict[bytes, Features] = OrderedDict()

    def layout(self, digest: bytes, data: bytes) -> Layout:
        """The image's pixels are not kept, since the job may wait."""
        with self._laying_out:
            layout = self._layouts.pop(digest, None) or self._prepare(data).layout
            self._layouts[digest] = layout
            if len(self._layouts) > _CACHED_LAYOUTS:
                self._layouts.popitem(last=False)
        self._progress.advance()
        return layout

    def encode(self, digest: bytes, data: bytes) -> Generator[bool, None, Features]:
        """Yields after each block of the tower, so that other jobs go on in between."""
        if (features := self._features.pop(digest, None)) is None:
            decoded = self._decoding.submit(self._prepare, data)
            while not decoded.done():
                yield False
            done = []
            for piece in decoded.result().pieces:
                done.append((yield from self._by_block(piece)))
            rows = np.array(mx.concatenate(done).astype(mx.float32))
            features = rows.reshape(len(rows), -1, rows.shape[-1]).swapaxes(0, 1)
        self._features[digest] = features
        while sum(each.nbytes for each in self._features.values()) > CACHE_BYTES:
            self._features.popitem(last=False)
        return features

    def _by_block(self, piece: Callable[[Module], mx.array]) -> Generator[bool, None, mx.array]:
        results: deque[object] = deque()

        def record(result: object) -> object:
            results.append(result)
            return result

        with contextlib.ExitStack() as stack:
            for block in _blocks_of(self._tower):
                stack.enter_context(intercepted(block, record))
            features = piece(self._tower)
        exo_kernels.audit(features)
        while results:
            mx.eval(results.popleft())
            self._progress.advance()
            yield True
        mx.eval(features)
        return features

    @functools.cached_property
    def _tower(self) -> Module:
        from . import weights

        with self._folders() as (files, separate):
            tower = weights.read_separate(files, separate) if separate else weights.read_own(files)
        device.adapt(tower)
        return tower

    @functools.cached_property
    def _prepare(self) -> Callable[[bytes], "Prepared"]:
        from exo_runner.frontend import pixels

        from . import families, weights

        def tokenize(text: str) -> list[int]:
            return self._tokenizer.encode(text, add_special_tokens=False) if text else []

        with self._folders() as (files, separate):
            config = weights.read_config(files, separate)
            settings = families.settings_in(files) | (
                families.settings_in(separate) if separate else {}
            )
        family = families.FAMILIES[config.model_type]
        return lambda data: family(config, settings, tokenize, pixels.decode(data))

    @contextlib.contextmanager
    def _folders(self) -> Iterator[tuple[Path, Path | None]]:
        separate = readable(self._separate) if self._separate else contextlib.nullcontext()
        with readable(self._folder) as files, separate as its:
            yield files, its


def _blocks_of(model: Module) -> list[Module]:
    return [
        block
        for module in model.modules()
        for name, child in module.items()
        if name in ("layers", "blocks") and isinstance(child, list)
        for block in child
        if isinstance(block, Base)
    ]
