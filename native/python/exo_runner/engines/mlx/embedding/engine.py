"""An embedding model, from its folder to its vectors."""

from pathlib import Path

import mlx.core as mx
import numpy as np
from mlx_lm.utils import load_config, load_model

import exo_kernels
from exo_runner.engines.mlx import device, heap
from exo_runner.engines.mlx.folder import readable
from exo_runner.engines.mlx.tokenizer import read_tokenizer
from exo_runner.protocol.heartbeat import Progress

from .encoder import FAMILIES, Encoder, Shape
from .pooling import Floats, Pooling


def is_in(folder: Path) -> bool:
    with readable(folder) as files:
        return load_config(files).get("model_type") in FAMILIES


class Engine:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self._progress = progress
        self._pooling = Pooling.read(folder)
        self.tokenizer = read_tokenizer(folder)
        with readable(folder) as files:
            classes = Encoder, Shape
            encoder, _ = load_model(files, lazy=True, get_model_classes=lambda config: classes)
        assert isinstance(encoder, Encoder)
        device.adapt(encoder)
        for layer in encoder.layers:
            exo_kernels.load(layer)
            progress.layers_loaded += 1
            progress.advance()
        self._encoder = encoder
        trained = self._pooling.longest or self.tokenizer.model_max_length
        self.context_length: int = min(trained, encoder.shape.longest)
        self.vocabulary_size = encoder.shape.vocab_size
        self.lower_case = self._pooling.lower_case

    def embed(self, texts: list[list[int]]) -> Floats:
        states = self._encoder(texts, self._progress.advance)
        return np.array([self._pooling.pool(np.array(each.astype(mx.float32))) for each in states])

    def release_memory(self) -> None:
        heap.release()
