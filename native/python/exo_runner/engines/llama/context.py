"""A llama.cpp context: one stage of a model, with a cache of a fixed size."""

import contextlib
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exo_llama import library as c

from .device import held_on_gpus
from .model import Model

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]

# llama.cpp's limit. The id 0 is taken, by src/state.cpp.
MAX_SEQUENCES = 255
_INDEX = -1


@dataclass(frozen=True)
class State:
    """A span or a snapshot, in the host's memory."""

    # Which tokens the layers' rows are of, and their types, in llama.cpp's own form.
    index: bytes
    layers: dict[int, Bytes]

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self.layers.values())


@dataclass(frozen=True)
class Batch:
    """Each array has an entry for each token."""

    tokens: NDArray[np.int32]
    ids: NDArray[np.int32]
    positions: NDArray[np.int32]
    is_output: NDArray[np.bool_]
    inlet: Floats | None = None

    @classmethod
    def of(
        cls,
        rows: list[list[int]],
        ids: list[int],
        starts: list[int],
        outputs: int,
        inlet: Floats | None = None,
    ) -> "Batch":
        """The last `outputs` tokens of each row are outputs."""
        length = len(rows[0])
        return cls(
            np.array([token for row in rows for token in row], np.int32),
            np.array([each for each in ids for _ in range(length)], np.int32),
            np.array([start + n for start in starts for n in range(length)], np.int32),
            np.array(([False] * (length - outputs) + [True] * outputs) * len(rows)),
            inlet,
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, part: slice) -> "Batch":
        inlet = None if self.inlet is None else self.inlet[part]
        own = self.tokens[part], self.ids[part], self.positions[part], self.is_output[part]
        return Batch(*own, inlet)


class Context:
    """Its sequences have the ids from 1 to `sequences`, and share its `cells`."""

    def __init__(
        self,
        model: Model,
        cuts: tuple[int, int],
        cells: int,
        sequences: int,
        kv_bits: int = 16,
        *,
        embeds: bool = False,
    ) -> None:
        self.cells, self.sequences = cells, sequences
        self._model, self._library, self._end = model, model.library, cuts[1]
        options = c.ContextOptions(
            *cuts, cells, sequences + 1, kv_bits, model.device.threads.most, embeds
        )
        self._handle = self._library.exo_context_new(model.handle, options)
        held_on_gpus[self._handle] = self._library.exo_context_gpu_bytes(self._handle)
        self.close = weakref.finalize(self, _free, model, self._handle)
        self.close.atexit = False
        self._llama = self._library.exo_context_llama(self._handle)
        self._memory = self._library.llama_get_memory(self._llama)
        self.outlet_width: int = self._library.exo_context_outlet_width(self._handle)

    @property
    def has_spans(self) -> bool:
        return bool(self._library.exo_state_has_spans(self._handle))

    @property
    def has_snapshots(self) -> bool:
        return bool(self._library.exo_state_has_snapshots(self._handle))

    def set_shared(self, *, shared: bool) -> None:
        """Says whether it holds more than one sequence."""
        self._library.exo_context_set_shared(self._handle, shared)

    def run(self, batch: Batch, on_pass: Callable[[], None]) -> Floats:
        """The hidden states of every token, or at the model's end the outputs'."""
        results = []
        for start in range(0, len(batch), c.MAX_TOKENS):
            part = batch[start : start + c.MAX_TOKENS]
            found, rows = self._process(part), len(part)
            if self._end == c.LOGITS:
                rows = int(part.is_output.sum())
            width = self.outlet_width or self._model.vocabulary_size
            view = (
                np.ctypeslib.as_array(found, (rows, width)) if rows else np.empty((0, width), "f")
            )
            results.append(view[part.is_output] if self._end == c.FINAL_NORM else view.copy())
            on_pass()
        return results[0] if len(results) == 1 else np.concatenate(results)

    def embed(self, tokens: list[int], width: int, on_pass: Callable[[], None]) -> Floats:
        batch = Batch.of([tokens], [1], [0], len(tokens))
        most = self._library.llama_n_batch(self._llama)
        for start in range(0, len(batch), most):
            self._process(batch[start : start + most])
            on_pass()
        pooled = self._library.llama_get_embeddings_seq(self._llama, 1)
        vector: Floats = np.ctypeslib.as_array(pooled, (width,)).copy()
        self.drop(1)
        return vector

    def drop(self, sequence: int) -> None:
        self._library.llama_memory_seq_rm(self._memory, sequence, -1, -1)

    def trim(self, sequence: int, length: int) -> None:
        """This leaves windows and recurrences as they are."""
        self._library.exo_state_trim(self._handle, sequence, length)

    def release_memory(self) -> None:
        self._library.exo_state_release(self._handle)

    def save_span(self, sequence: int, start: int, end: int) -> State:
        return _saved(self._library.exo_state_save_span, self._handle, sequence, start, end)

    def save_snapshot(self, sequence: int) -> State:
        return _saved(self._library.exo_state_save_snapshot, self._handle, sequence)

    def load_span(self, sequence: int, span: State, length: int) -> None:
        """Of its tokens, only those among the sequence's first `length` are kept."""
        _load(span, self._library.exo_state_load_span, self._handle, sequence, length)

    def load_snapshot(self, sequence: int, snapshot: State) -> None:
        _load(snapshot, self._library.exo_state_load_snapshot, self._handle, sequence)

    def _process(self, batch: Batch) -> Any:  # noqa: ANN401
        arrays = batch.tokens, batch.ids, batch.positions, batch.is_output, batch.inlet
        addresses = (None if each is None else each.ctypes.data for each in arrays)
        threads = self._model.device.threads
        self._library.llama_set_n_threads(self._llama, threads.count, threads.count)
        # Beside a GPU, the threads mostly wait.
        with contextlib.nullcontext() if self._model.offload.layers_on else threads.timing():
            return self._library.exo_context_run(self._handle, c.Batch(len(batch), *addresses))


def _free(model: Model, handle: int) -> None:
    """It takes the model, which thus outlives its contexts."""
    del held_on_gpus[handle]
    model.library.exo_context_free(handle)


def _saved(save: Callable[..., None], *arguments: int) -> State:
    layers: dict[int, Bytes] = {}

    def allocate(layer: int, size: int) -> int:
        return layers.setdefault(layer, np.empty(size, np.uint8)).ctypes.data

    save(*arguments, c.Allocate(allocate))
    return State(layers.pop(_INDEX).tobytes(), layers)


def _load(state: State, load: Callable[..., None], *arguments: int) -> None:
    arrays = state.layers | {_INDEX: np.frombuffer(state.index, np.uint8)}
    pieces = [c.Piece(layer, each.ctypes.data, each.nbytes) for layer, each in arrays.items()]
    load(*arguments, (c.Piece * len(pieces))(*pieces), len(pieces))
