"""An embedding model or a reranker, from its folder to its vectors or scores."""

import functools
from pathlib import Path

import mlx.core as mx
import numpy as np
from mlx_lm.utils import load_config, load_model

import exo_kernels
from exo_runner.engines.mlx import device, heap
from exo_runner.engines.mlx.folder import readable
from exo_runner.engines.mlx.tokenizer import read_tokenizer
from exo_runner.frontend import pair_formats
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import Start
from exo_runner.protocol.pooling import Floats, Pair, PairFrame, PairTemplate

from . import decoder, encoder
from .pooling import Pooling
from .settings import Settings


def is_encoder(folder: Path) -> bool:
    with readable(folder) as files:
        return load_config(files).get("model_type") in encoder.FAMILIES


class _Engine:
    def __init__(self, start: Start, progress: Progress) -> None:
        folder = Path(start.dir)
        self._progress = progress
        self._settings = Settings(folder)
        self._model = _load(folder, progress, ranks=start.pooling == "reranker")
        self.tokenizer = read_tokenizer(folder)
        trained = self._settings.longest or self.tokenizer.model_max_length
        shape = self._model.shape
        self.context_length: int = min(trained, shape.longest, start.context_length or trained)
        self.vocabulary_size = shape.vocab_size
        self.default_prompt = self._settings.default_prompt

    def release_memory(self) -> None:
        heap.release()


class Embedder(_Engine):
    def __init__(self, start: Start, progress: Progress) -> None:
        super().__init__(start, progress)
        causal = isinstance(self._model, decoder.Decoder) and self._model.shape.causal
        self._pooling = Pooling(self._settings, causal=causal)
        self.lower_case = self._settings.lower_case

    def embed(self, texts: list[list[int]]) -> Floats:
        states = self._model(texts, self._progress.advance)
        return np.array([self._pooling.pool(np.array(each.astype(mx.float32))) for each in states])


class Reranker(_Engine):
    def __init__(self, start: Start, progress: Progress) -> None:
        super().__init__(start, progress)
        self.pairing = self._pairing()
        generates = isinstance(self._model, decoder.Decoder) and "score" not in self._model
        self._yes, self._no = self._answers() if generates else (0, None)
        self._has_segments = "token_type_ids" in self.tokenizer.model_input_names

    def score(self, pairs: list[Pair]) -> Floats:
        model, texts = self._model, [pair.tokens for pair in pairs]
        if isinstance(model, decoder.Decoder):
            logits = mx.stack([model.head(s[-1]) for s in model(texts, self._progress.advance)])
        else:
            seconds = [pair.document_at for pair in pairs] if self._has_segments else None
            states = model(texts, self._progress.advance, seconds)
            logits = model.head(mx.stack([each[0] for each in states]))
        logits = logits.astype(mx.float32)
        return np.array(logits[:, self._yes] - (0 if self._no is None else logits[:, self._no]))

    def _pairing(self) -> PairFrame | PairTemplate:
        # mlx-lm's wrapper would add options of its own to the template's.
        tokenizer = self.tokenizer._tokenizer
        if isinstance(self._model, decoder.Decoder):
            if own := pair_formats.of_chat_template(tokenizer, self._settings.template_options):
                return own
            if self._model.shape.config["model_type"] == "qwen3" and tokenizer.chat_template:
                return pair_formats.qwen
        return pair_formats.frame_of(tokenizer)

    def _answers(self) -> tuple[int, int | None]:
        """The tokens for a relevant document, and for one that is not."""
        if stated := self._settings.of_module("LogitScore"):
            return stated["true_token_id"], stated.get("false_token_id")
        vocabulary = self.tokenizer.get_vocab()
        if not {"yes", "no"} <= vocabulary.keys():
            raise ValueError('this reranker names no tokens to score, and lacks "yes" and "no"')
        return vocabulary["yes"], vocabulary["no"]


def _load(folder: Path, progress: Progress, *, ranks: bool) -> encoder.Encoder | decoder.Decoder:
    kind, shape = (
        (encoder.Encoder, encoder.Shape) if is_encoder(folder) else (decoder.Decoder, decoder.Shape)
    )
    classes = functools.partial(kind, ranks=ranks), shape
    with readable(folder) as files:
        model, _ = load_model(files, lazy=True, get_model_classes=lambda config: classes)  # type: ignore[arg-type,return-value]
    assert isinstance(model, encoder.Encoder | decoder.Decoder)
    device.adapt(model)
    for layer in model.layers:
        exo_kernels.load(layer)
        progress.layers_loaded += 1
        progress.advance()
    return model
