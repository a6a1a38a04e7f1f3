"""Reads an adapter's folder, as PEFT or mlx-lm writes it. This computes nothing, on any thread."""

import hashlib
import json
import re
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from numpy.typing import NDArray

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.ranks import Adapter, LowRank, Tensor

from .projections import Projections
from .scales import Scales

# The node's inspection has the same names and limit.
_CONFIG, _PEFT, _MLX = "adapter_config.json", "adapter_model.safetensors", "adapters.safetensors"
_MAX_BYTES = 1 << 30
_MANIFEST = ".exo-manifest.json"
_TENSOR = re.compile(
    r"(?:(?:base_model|model|language_model|text_model|transformer|backbone)\.)*"
    r"(?:layers|h)\.(?P<layer>\d+)\.(?P<path>.+)\.lora_(?P<half>[AaBb])(?:\.weight)?"
)
# NumPy has no bfloat16, so numbers pass as integers of their width.
_TYPES = {"F32": ("float32", "u4"), "F16": ("float16", "u2"), "BF16": ("bfloat16", "u2")}
# mlx-lm divides these of Granite's projections, in this order, or renames them.
_RENAMED = {
    "shared_mlp.input_linear": ("mlp.gate_proj", "mlp.up_proj"),
    "shared_mlp.output_linear": ("mlp.down_proj",),
}

_Matrix = tuple[str, NDArray[Any]]


class _Place(NamedTuple):
    module: str
    layer: int
    # Within the layer.
    path: str


class Reader:
    def __init__(self, projections: Projections) -> None:
        self._projections = projections
        self._lock = threading.Lock()
        # Those that a request or the ranks still hold, by the state of their files.
        self._read: weakref.WeakValueDictionary[object, Adapter] = weakref.WeakValueDictionary()

    def read(self, folder: Path) -> Adapter:
        """Raises RejectedError."""
        try:
            weights = folder / (_PEFT if (folder / _PEFT).exists() else _MLX)
            stats = [path.stat() for path in (weights, folder / _CONFIG)]
            if stats[0].st_size > _MAX_BYTES:
                raise ValueError(f"{weights.name} is over the limit of 1 GiB")
            key = weights, *((each.st_size, each.st_mtime_ns, each.st_ino) for each in stats)
            with self._lock:
                adapter = self._read[key] = self._read.get(key) or self._load(weights)
        except (OSError, ValueError, TypeError, LookupError, safetensors.SafetensorError) as error:
            raise RejectedError("model", f"the adapter cannot be used: {error}") from None
        return adapter

    def _load(self, weights: Path) -> Adapter:
        data, config = weights.read_bytes(), json.loads((weights.parent / _CONFIG).read_bytes())
        digest = hashlib.sha256(data)
        _check_hash(weights, digest.hexdigest())
        halves: defaultdict[_Place, dict[str, _Matrix]] = defaultdict(dict)
        for name, tensor in safetensors.deserialize(data):  # type: ignore[no-untyped-call]
            if not (named := _TENSOR.fullmatch(name)) or tensor["dtype"] not in _TYPES:
                raise ValueError(f"{name[:200]} is no LoRA matrix of a layer's projection")
            dtype, width = _TYPES[tensor["dtype"]]
            matrix = np.frombuffer(tensor["data"], width).reshape(tensor["shape"])
            if named["half"].islower() and matrix.ndim == 2:  # mlx-lm multiplies from the right.
                matrix = matrix.T
            module = name[: named.end("path")].removeprefix("base_model.model.")
            place = _Place(module, int(named["layer"]), named["path"])
            halves[place][named["half"].lower()] = dtype, matrix
        scales = Scales(config)
        parts = [part for place, both in halves.items() for part in self._fit(place, both, scales)]
        if not parts:
            raise ValueError(f"{weights.name} has no matrices")
        digest.update(repr(sorted((each.layer, each.path, each.scale) for each in parts)).encode())
        return Adapter(digest.hexdigest(), parts, len(data))

    def _fit(self, place: _Place, halves: dict[str, _Matrix], scales: Scales) -> Iterator[LowRank]:
        module, layer, path = place
        where = f"{path[:200]} of layer {layer}"
        if len(halves) < 2 or min(matrix.ndim for _, matrix in halves.values()) < 2:
            raise ValueError(f"{where} lacks one of its two matrices")
        (down_type, down), (up_type, whole_up) = halves["a"], halves["b"]
        names = (path,) if (layer, path) in self._projections else _RENAMED.get(path, (path,))
        for name, up in zip(names, np.array_split(whole_up, len(names), axis=-2), strict=True):
            if not (projection := self._projections.get((layer, name))):
                raise ValueError(f"the model has no projection {where}")
            *experts, outputs, inputs = projection.shape
            rank = max(down.shape[-2], 1)
            if (down.shape, up.shape) != ((*experts, rank, inputs), (*experts, outputs, rank)):
                raise ValueError(f"it was trained for another model: {where} has another shape")
            scale = scales.of(module, rank)
            yield LowRank(layer, name, _tensor(down_type, down), _tensor(up_type, up), scale)


def _tensor(dtype: str, matrix: NDArray[Any]) -> Tensor:
    return Tensor(dtype, matrix.shape, memoryview(matrix.tobytes()))


def _check_hash(weights: Path, sha256: str) -> None:
    if (manifest := weights.with_name(_MANIFEST)).exists():
        for file in json.loads(manifest.read_bytes())["files"] or []:
            stated = file.get("hash", "") if file["path"] == weights.name else ""
            if len(stated) == len(sha256) and stated != sha256:  # A tiny file has Git's hash.
                raise ValueError(f'{weights} is damaged: "exo pull" fetches it again')
