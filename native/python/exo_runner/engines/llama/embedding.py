"""A GGUF embedding model or reranker, which llama.cpp pools as its file says."""

import numpy as np

from exo_llama.library import LOGITS, TOKENS
from exo_runner.frontend import pair_formats
from exo_runner.protocol.engine import Tokenizer
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.messages import Start
from exo_runner.protocol.pooling import Floats, Pair, PairFrame, PairTemplate

from .context import Context
from .model import Model
from .tokenizer import FileTokenizer

_FIRST_CELLS = 512
# For these, llama.cpp gives the probabilities of the labels in place of their logits.
_SOFTMAX_ARCHITECTURES = ("qwen3", "qwen3vl")


class _Engine:
    default_prompt = ""

    def __init__(self, start: Start, model: Model, progress: Progress) -> None:
        self.tokenizer: Tokenizer = FileTokenizer(model)
        self.vocabulary_size = model.vocabulary_size
        self.context_length = min(model.context_length, start.context_length or 1 << 30)
        self._model = model
        self._progress = progress
        self._context = self._new_context(_FIRST_CELLS)

    def release_memory(self) -> None:
        if self._context.cells > _FIRST_CELLS:
            self._resize(_FIRST_CELLS)

    def _pool(self, tokens: list[int], width: int) -> Floats:
        if len(tokens) > self._context.cells:
            self._resize(min(2 * len(tokens), self.context_length))
        return self._context.embed(tokens, width, self._progress.advance)

    def _resize(self, cells: int) -> None:
        self._context.close()
        self._context = self._new_context(cells)

    def _new_context(self, cells: int) -> Context:
        return Context(self._model, (TOKENS, LOGITS), cells, 1, embeds=True)


class Embedder(_Engine):
    lower_case = False  # The tokenizer sees to that.

    def embed(self, texts: list[list[int]]) -> Floats:
        width = self._model.library.llama_model_n_embd_out(self._model.llama)
        vectors = [self._pool(tokens, width) for tokens in texts]
        return np.array([vector / (np.linalg.norm(vector) or 1) for vector in vectors])


class Reranker(_Engine):
    def __init__(self, start: Start, model: Model, progress: Progress) -> None:
        super().__init__(start, model, progress)
        self._labels: int = model.library.llama_model_n_cls_out(model.llama)
        self._softmax = model.metadata("general.architecture") in _SOFTMAX_ARCHITECTURES
        if self._labels != (2 if self._softmax else 1):
            raise ValueError(f"this model has {self._labels} labels, and so is no reranker")
        template = model.metadata("tokenizer.chat_template.rerank")
        self.pairing: PairFrame | PairTemplate = (
            pair_formats.of_gguf(template) if template else self._frame()
        )

    def score(self, pairs: list[Pair]) -> Floats:
        outputs = np.array([self._pool(pair.tokens, self._labels) for pair in pairs])
        if not self._softmax:
            return outputs[:, 0]
        logs = np.log(np.maximum(outputs, np.finfo(np.float32).tiny))
        odds: Floats = logs[:, 0] - logs[:, 1]
        return odds

    def _frame(self) -> PairFrame:
        """BERT has one separator between the two texts, and RoBERTa two."""
        opening, closing = self.tokenizer.opening, self.tokenizer.closing
        word_pieces = self._model.metadata("tokenizer.ggml.model") == "bert"
        return PairFrame(opening, closing * (1 if word_pieces else 2), closing)
