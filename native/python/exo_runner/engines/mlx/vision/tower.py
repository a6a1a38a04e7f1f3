"""The network that turns an image into features. Only rank 0 has one, from its first image on."""

import contextlib
from collections import OrderedDict, deque
from collections.abc import Callable, Generator
from pathlib import Path

import mlx.core as mx
from mlx.nn.layers.base import Module as Base

import exo_kernels
from exo_runner.engines.mlx.folder import readable
from exo_runner.engines.mlx.model import Module
from exo_runner.frontend import pixels

from . import weights
from .families import FAMILIES, Prepared, Spell, settings_in
from .hooks import intercepted
from .layout import Layout

CACHE_BYTES = 128 << 20
_CACHED_LAYOUTS = 1024


class Tower:
    """Both caches go by a digest of the whole file, and so by its dimensions too."""

    def __init__(self, folder: Path, lone: Path | None, spell: Spell, *, tuned: bool) -> None:
        """`lone` has the tower, if the model's `folder` does not."""
        with readable(folder) as files:
            self._settings = settings_in(files)
            if lone:
                with readable(lone) as its:
                    self._model = weights.read_lone(files, its)
                    self._settings |= settings_in(its)
            else:
                self._model = weights.read_own(files)
        if tuned:
            exo_kernels.adapt(self._model)
        self._family = FAMILIES[self._model.config.model_type]
        self._spell = spell
        self._layouts: OrderedDict[bytes, Layout] = OrderedDict()
        self._features: OrderedDict[bytes, mx.array] = OrderedDict()

    def layout(self, digest: bytes, data: bytes) -> Layout:
        """The image's pixels are not kept, since the job may wait."""
        if digest not in self._layouts:
            self._layouts[digest] = self._prepare(data).layout
        self._layouts.move_to_end(digest)
        if len(self._layouts) > _CACHED_LAYOUTS:
            self._layouts.popitem(last=False)
        return self._layouts[digest]

    def encode(self, digest: bytes, data: bytes) -> Generator[None, None, mx.array]:
        """Yields after each block of the tower, so that other jobs go on in between."""
        if (features := self._features.pop(digest, None)) is None:
            done = []
            for piece in self._prepare(data).pieces:
                done.append((yield from self._by_block(piece)))
            features = mx.concatenate(done)
        self._features[digest] = features
        while sum(each.nbytes for each in self._features.values()) > CACHE_BYTES:
            self._features.popitem(last=False)
        return features

    def _by_block(self, piece: Callable[[], mx.array]) -> Generator[None, None, mx.array]:
        results: deque[object] = deque()

        def note(result: object) -> object:
            results.append(result)
            return result

        with contextlib.ExitStack() as stack:
            for block in _blocks_of(self._model):
                stack.enter_context(intercepted(block, note))
            features = piece()
        while results:
            mx.eval(results.popleft())
            yield
        mx.eval(features)
        return features

    def _prepare(self, data: bytes) -> Prepared:
        return self._family(self._model, self._settings, self._spell, pixels.decode(data))


def _blocks_of(model: Module) -> list[Module]:
    return [
        block
        for module in model.modules()
        for name, child in module.items()
        if name in ("layers", "blocks") and isinstance(child, list)
        for block in child
        if isinstance(block, Base)
    ]
