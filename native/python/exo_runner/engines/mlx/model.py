"""An unmodified mlx-lm model, run whole or as a range of its layers.

Every family has its own loop over layers, with its own masks and its own indices into the list
of caches, and cutting that list short breaks them. So the list keeps its length, and each layer
is replaced by a proxy through which a pipeline stage intercepts the model's own loop.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.models.mla import MultiLinear, QuantizedMultiLinear

import exo_kernels

from .kv_quantization import PLAIN_BITS, quantized

# mlx-lm's models, layers and caches share conventions, but no base class.
Module = Any
Cache = list[Any]

# Gives a stage's input hidden state. Its argument has the right shape and dtype.
Inlet = Callable[[mx.array], mx.array]

# Is called in place of a layer, with its index, the hidden state and the remaining arguments.
_Args = tuple[object, ...]
_Kwargs = dict[str, object]
_Visit = Callable[[int, mx.array, _Args, _Kwargs], object]


class Model:
    """All layers, on one rank. This works for any model."""

    def __init__(self, model: Module) -> None:
        self.layers: list[Module] = list(model.layers)
        self.first_layer = 0
        self.kv_bits = PLAIN_BITS
        # Of all the model's layers, for adapters.
        self.projections: dict[tuple[int, str], Any] = {}
        self._model = model

    @property
    def slots(self) -> list[int]:
        """Where this rank's caches are in the whole model's list of them."""
        return list(range(len(self.new_cache())))

    @functools.cached_property
    def embedding(self) -> Module:
        return next(m for name, m in self._model.named_modules() if name.endswith("embed_tokens"))

    @functools.cached_property
    def rotary(self) -> list[Module]:
        """The blocks of these layers that rotate queries and keys by their positions."""
        return [block for layer in self.layers for block in layer.modules() if "rope" in block]

    @property
    def is_latent(self) -> bool:
        """Whether it has latent attention."""
        modules = (module for layer in self.layers for module in layer.modules())
        return any(isinstance(module, MultiLinear | QuantizedMultiLinear) for module in modules)

    def load_layer(self, layer: Module) -> None:
        exo_kernels.load(layer)

    def load_edges(self) -> None:
        """Read the weights that belong to no layer: the embedding and the head."""
        exo_kernels.load(self._model)

    def new_cache(self) -> Cache:
        return [quantized(layer, self.kv_bits) for layer in make_prompt_cache(self._model)]

    def forward(self, tokens: mx.array, cache: Cache, inlet: Inlet | None = None) -> mx.array:
        """The result of the layers, not yet evaluated, in the form that `head` takes."""
        logits: mx.array = self._model(tokens, cache=cache)
        return logits

    def head(self, result: mx.array, positions: int) -> mx.array:
        """The logits at each row's last positions."""
        return result[:, -positions:]

    def reporting_lost_peers(self) -> contextlib.AbstractContextManager[None]:
        """A context for any evaluation of this model's arrays."""
        return contextlib.nullcontext()

    @property
    def is_lazy(self) -> bool:
        """Whether a pass can be built without computing any of it."""
        return True

    def deferring(self) -> contextlib.AbstractContextManager[list[mx.array]]:
        """Collects what the passes within it have to compute, though no result needs it."""
        return contextlib.nullcontext([])


class _LastLayerBuiltError(Exception):
    """Leaves the model's loop, so that a stage builds nothing of the later layers or the head."""


class PipelineStage(Model):
    """Layers [start, end). The other weights stay lazy, so they are never read from disk."""

    def __init__(self, model: Module, start: int, end: int) -> None:
        super().__init__(model)
        self._all_layers = self.layers
        self.layers = self.layers[start:end]
        self.first_layer = start
        self._own = range(start, end)
        self._blank = super().new_cache()
        self._visit: _Visit
        _layer_list(model)[:] = [
            _StandIn(self, index, layer) for index, layer in enumerate(self._all_layers)
        ]
        self._passing = self._find_passing()
        self._own_slots = self._find_own_slots()
        self._sources = [self._source_of(slot) for slot in range(len(self._blank))]

    @property
    def slots(self) -> list[int]:
        return self._own_slots

    def new_cache(self) -> Cache:
        whole = super().new_cache()
        return [whole[slot] for slot in self._own_slots]

    def forward(self, tokens: mx.array, cache: Cache, inlet: Inlet | None = None) -> mx.array:
        results: list[mx.array] = []

        def visit(index: int, hidden: mx.array, args: _Args, kwargs: _Kwargs) -> object:
            if index == self._own.start and inlet is not None:
                hidden = inlet(hidden)
            if index not in self._own:
                return with_hidden(self._passing, hidden)
            result = self._all_layers[index](hidden, *args, **kwargs)
            if index == self._own[-1]:
                results.append(hidden_of(result))
                raise _LastLayerBuiltError
            return result

        full = [
            blank if source is None else cache[source]
            for blank, source in zip(self._blank, self._sources, strict=True)
        ]
        with contextlib.suppress(_LastLayerBuiltError):
            self._trace(visit, tokens, full)
        return results.pop()

    def head(self, result: mx.array, positions: int) -> mx.array:
        tokens = mx.zeros(result.shape[:2], mx.int32)
        passing = with_hidden(self._passing, result)
        return self._trace(lambda *_: passing, tokens, self._blank)[:, -positions:]

    def _trace(self, visit: _Visit, tokens: mx.array, cache: Cache) -> mx.array:
        """Build the model's graph with `visit` in place of each layer. Nothing is computed."""
        self._visit = visit
        try:
            return super().forward(tokens, cache)
        finally:
            del self._visit  # It holds arrays.

    def _find_passing(self) -> object:
        """The shape of a layer's result, for layers of other ranks to imitate."""
        results: list[object] = []

        def visit(index: int, hidden: mx.array, args: _Args, kwargs: _Kwargs) -> object:
            if not results:
                results.append(self._all_layers[index](hidden, *args, **kwargs))
            return results[0]

        self._trace(visit, mx.array([[0]]), super().new_cache())
        return (None,) * len(results[0]) if isinstance(results[0], tuple) else None

    def _find_own_slots(self) -> list[int]:
        """Which caches the model hands to our layers. Some kinds of layer have none."""
        handed: set[int] = set()

        def visit(index: int, hidden: mx.array, args: _Args, kwargs: _Kwargs) -> object:
            if index in self._own:
                handed.update(id(argument) for argument in (*args, *kwargs.values()))
            return with_hidden(self._passing, hidden)

        self._trace(visit, mx.array([[0]]), self._blank)
        return [slot for slot, cache in enumerate(self._blank) if id(cache) in handed]

    def _source_of(self, slot: int) -> int | None:
        """Which of this rank's caches stands in for a slot of the whole model's list.

        A model makes each kind of mask from the first cache of that kind, which may be another
        rank's. Ours of the same kind has seen the same tokens. With none, we need no such mask.
        """
        if slot in self._own_slots:
            return self._own_slots.index(slot)
        if getattr(self._model, "has_one_mask", False):
            return 0
        own_kinds = [_kind(self._blank[own]) for own in self._own_slots]
        kind = _kind(self._blank[slot])
        return own_kinds.index(kind) if kind in own_kinds else None


class _StandIn:
    """Has a layer's attributes, which models consult. It is no Module, so it has no weights."""

    def __init__(self, owner: PipelineStage, index: int, layer: Module) -> None:
        self._owner, self._index, self._layer = owner, index, layer

    def __getattr__(self, name: str) -> object:
        return getattr(self._layer, name)

    def __call__(self, hidden: mx.array, *args: object, **kwargs: object) -> object:
        return self._owner._visit(self._index, hidden, args, kwargs)


def inlet_of(received: list[mx.array]) -> Inlet | None:
    """For the hidden state that a stage has received, if any."""
    return (lambda like: received[0].astype(like.dtype)) if received else None


def hidden_of(result: Any) -> mx.array:  # noqa: ANN401
    """Gemma 4's layers and attention return their keys and values after the hidden state."""
    hidden: mx.array = result[0] if isinstance(result, tuple) else result
    return hidden


def with_hidden(result: object, hidden: mx.array) -> object:
    return (hidden, *result[1:]) if isinstance(result, tuple) else hidden


def _layer_list(model: Module) -> list[Module]:
    """The list that the model's loop reads. `model.layers` may be a copy of it."""
    first = model.layers[0]
    return next(
        child
        for module in model.modules()
        for child in module.values()
        if isinstance(child, list) and child and child[0] is first
    )


def _kind(cache: object) -> tuple[type, int | None]:
    return type(cache), getattr(cache, "max_size", None)
