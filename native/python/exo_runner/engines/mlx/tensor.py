"""Tensor parallelism: every rank holds a slice of every layer, and of the head.

mlx-lm's own `shard()` is not used. Its collectives carry whatever type a rank computes in, its
layers bypass the CPU kernels, and it needs widths that divide evenly.
"""

import contextlib
import copy
from collections.abc import Callable

import mlx.core as mx
from mlx.nn.layers.base import Module as Base

import exo_kernels

from . import device
from .cutting import Portion, arrays_of, cut
from .groups import Group
from .model import Cache, Inlet, Model, Module, hidden_of, with_hidden


class TensorShard(Model):
    """Every rank must build and evaluate the same passes, or they wait for each other for ever."""

    def __init__(self, model: Module, group: Group) -> None:
        super().__init__(model)
        self._group = group

    def load_layer(self, layer: Module) -> None:
        # Read whole first: under Metal's fast synch, cutting what is still on disk deadlocks.
        super().load_layer(layer)
        for name, block in list(layer.items()):
            if isinstance(block, Base):
                spanning = _norms_span_heads(block)
                if cut(block, self._group.rank, self._group.size):
                    layer[name] = _Summed(block, self._group)
                if spanning:
                    _spread_norms(block, self._group)
        device.adapt(layer)
        super().load_layer(layer)
        mx.clear_cache()

    def load_edges(self) -> None:
        device.adapt(self._model)
        super().load_edges()
        modules = dict(self._model.named_modules())
        if name := next((name for name in modules if name.endswith("lm_head")), None):
            owner = modules[name.rpartition(".")[0]]
            self._vocabulary_size = len(owner.lm_head.weight)
            owner.lm_head = _head(owner.lm_head, self._group, tied=False)
        else:
            self._vocabulary_size = len(self.embedding.weight)
            self.embedding.as_linear = _head(self.embedding, self._group, tied=True)
        mx.clear_cache()

    def forward(self, tokens: mx.array, cache: Cache, inlet: Inlet | None = None) -> mx.array:
        try:
            return super().forward(tokens, cache)
        finally:
            self._group.end_pass()

    def head(self, result: mx.array, positions: int) -> mx.array:
        """Models transform logits elementwise, so gathering can come after that."""
        return self._group.gather(result[:, -positions:])[..., : self._vocabulary_size]

    def reporting_lost_peers(self) -> contextlib.AbstractContextManager[None]:
        return self._group.reporting_lost_peers()

    @property
    def is_lazy(self) -> bool:
        return self._group.lazy

    def deferring(self) -> contextlib.AbstractContextManager[list[mx.array]]:
        return self._group.deferring()


class _Summed(Base):
    def __init__(self, block: Module, group: Group) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.block = block
        self._group = group

    def __call__(self, *args: object, **kwargs: object) -> object:
        result = self.block(*args, **kwargs)
        return with_hidden(result, self._group.sum(hidden_of(result)))


class _SpreadNorm(Base):
    """An RMS norm over a vector of which every rank has an equal part."""

    def __init__(self, weight: mx.array, eps: float, group: Group) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.weight = weight
        self._eps = eps
        self._group = group

    def __call__(self, part: mx.array) -> mx.array:
        wide = part.astype(mx.float32)
        squares = self._group.sum(wide.square().mean(-1, keepdims=True), mx.float32)
        return (wide * mx.rsqrt(squares / self._group.size + self._eps)).astype(
            part.dtype
        ) * self.weight


def _norms_span_heads(block: Module) -> bool:
    """MiniMax normalises its queries and keys before it splits them into heads."""
    return bool(
        "q_norm" in block
        and "q_proj" in block
        and block.q_norm.weight.size == len(block.q_proj.weight)
    )


def _spread_norms(attention: Module, group: Group) -> None:
    for name, projection in [("q_norm", attention.q_proj), ("k_norm", attention.k_proj)]:
        norm = attention[name]
        pieces = norm.weight.size // len(projection.weight)
        piece = pieces * group.rank // group.size
        weight = Portion(piece, piece + 1, pieces).take(norm.weight, 0)
        attention[name] = _SpreadNorm(weight, norm.eps, group)


def _head(whole: Module, group: Group, *, tied: bool) -> Callable[[mx.array], mx.array]:
    """Computes this rank's slice of the vocabulary, padded to the length of the others'."""
    vocabulary = len(whole.weight)
    run = -(-vocabulary // group.size)
    part = copy.copy(whole)
    for name in arrays_of(whole):
        rows = whole[name][group.rank * run : (group.rank + 1) * run]
        part[name] = rows if tied else mx.contiguous(rows)  # An embedding stays whole anyway.
    if not tied or "scales" in part:  # Packing shares whole panels, where aligning would copy.
        device.adapt(part)
    exo_kernels.load(part)
    project = part.as_linear if tied else part

    def logits(hidden: mx.array) -> mx.array:
        own: mx.array = project(hidden)
        if lacking := run - own.shape[-1]:
            own = mx.pad(own, [(0, 0), (0, 0), (0, lacking)])
        return own

    return logits
