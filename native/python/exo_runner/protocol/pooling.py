"""What an engine offers that reduces each text to a vector, or each pair of texts to a score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
# Writes the prompt for an instruction, which may be empty, a query and a document.
PairTemplate = Callable[[str, str, str], str]


@dataclass(frozen=True)
class PairFrame:
    """The tokens around a query and a document, for a reranker without a template."""

    opening: list[int]
    middle: list[int]
    closing: list[int]


@dataclass(frozen=True)
class Pair:
    tokens: list[int]
    # Where the document begins, for a model that embeds the two segments differently.
    document_at: int = 0

    def __len__(self) -> int:
        return len(self.tokens)


class PoolingEngine(Protocol):
    tokenizer: Any
    vocabulary_size: int
    context_length: int
    # What the model's files put before every text, or before a query that has no instruction.
    default_prompt: str

    def release_memory(self) -> None: ...


@runtime_checkable
class EmbeddingEngine(PoolingEngine, Protocol):
    lower_case: bool

    def embed(self, texts: list[list[int]]) -> Floats: ...


@runtime_checkable
class RerankEngine(PoolingEngine, Protocol):
    pairing: PairFrame | PairTemplate

    def score(self, pairs: list[Pair]) -> Floats:
        """A logit for each."""
