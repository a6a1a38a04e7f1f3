"""Warms up a rank's shard, and measures its capabilities and KV footprint."""

import sys

import mlx.core as mx

import exo_kernels
from exo_runner.protocol.engine import UNLIMITED, Capabilities, Footprint
from exo_runner.protocol.errors import PeerLostError
from exo_runner.protocol.heartbeat import Progress

from . import cuda, parts
from .caches import Caches
from .model import Cache, Model, PipelineStage
from .replay import Replayer
from .tensor import TensorShard

# Rounding, and an expert that it tips, change a result by much less than a wrong mask does.
_REPLAY_TOLERANCE = 0.1


def fill_by_layer(cache: Cache, progress: Progress) -> None:
    """Compute what the caches hold, showing progress on the way. The head is never computed."""
    for layer in cache:
        mx.eval(layer.state)
        progress.advance()


def warm_up(model: Model, progress: Progress, *, has_head: bool) -> tuple[Capabilities, Cache]:
    """Run each shape of step once, since a GPU compiles its kernels on first use.

    Each stage of a pipeline does so alone, so none waits without progress while a slower one is
    still loading. The ranks of a tensor split do so together. A sample of a cache is returned.
    """

    def step(caches: Caches, sequences: list[int], length: int) -> mx.array:
        cache = caches.select(sequences)
        tokens = mx.zeros((len(sequences), length), mx.int32)
        result = model.forward(tokens, cache, None if has_head else mx.ones_like)
        exo_kernels.audit(result, [layer.state for layer in cache])
        fill_by_layer(cache, progress)
        return result

    def batch_error(*, padded: bool) -> Exception | None:
        caches = Caches(model.new_cache, padded=padded)
        try:
            step(caches, [0], 1)
            step(caches, [0, 1], 1)
            step(caches, [0, 1, 2], 1)  # Two rows may broadcast over two heads by chance.
            caches.select([0])
        except PeerLostError:
            raise
        except Exception as error:  # mlx-lm has no way to ask, and models refuse in many ways.
            return error
        return None

    if cuda.in_use() and not isinstance(model, TensorShard):  # Its peers may not be on CUDA.
        for length in cuda.TILE_HEIGHTS:
            mx.eval(step(Caches(model.new_cache, padded=False), [0], length))
    caches = Caches(model.new_cache, padded=False)
    step(caches, [0], 4)
    result = step(caches, [0], 1)
    output_shape = tuple(result.shape[2:]) if isinstance(model, PipelineStage) else ()
    if has_head:
        result = model.head(result, 1)
    exo_kernels.audit(result)
    mx.eval(result)
    cache = caches.select([0])

    padded, can_batch = batch_error(padded=False) is not None, True
    if padded and (error := batch_error(padded=True)):
        print(f"this model cannot batch, so jobs take turns: {error!r}", file=sys.stderr)
        can_batch = False
    elif padded:
        # A padded rotating cache forgets the tokens that a plain one keeps for ever.
        can_batch = not any(getattr(part, "keep", 0) for part in parts.stateful(cache))
    found = Capabilities(
        vocabulary_size=result.shape[-1] if has_head else 0,
        can_batch=can_batch,
        padded=padded,
        trimmable=not parts.stateful(cache),
        # On a CPU the host and the kernels share the cores, and nothing would be gained.
        asynchronous=mx.default_device() != mx.cpu,
        footprint=_footprint(cache),
        capacity=_capacity(),
        output_shape=output_shape,
    )
    return found, cache


def check_replay(model: Model, replayer: Replayer, found: Capabilities, *, has_head: bool) -> None:
    """Turns replay off unless it equals the plain path, since most families have no test here."""

    # Padding moves the keys, and a fault from that may show only in a long context.
    if replayer.enabled and found.padded and not model.is_latent:
        replayer.disable("it looks inside its KV cache")

    def varied(like: mx.array) -> mx.array:
        return mx.sin(mx.arange(like.size)).reshape(like.shape).astype(like.dtype)

    def build(inputs: list[mx.array], cache: Cache) -> list[mx.array]:
        return [model.forward(inputs[0], cache, None if has_head else varied)]

    plain, again = (Caches(model.new_cache, padded=found.padded) for _ in range(2))
    replayed = Caches(model.new_cache, padded=False)
    later = {0: [4], 1: [5]} if found.can_batch else {0: [4]}
    agrees = True
    for rows in ({0: [1, 2, 3]}, later):
        sequences, inputs = list(rows), [mx.array(list(rows.values()))]
        (want,) = build(inputs, plain.select(sequences))
        mx.eval(want)
        if got := replayer.run("check", build, inputs, replayed.select(sequences)):
            agrees &= bool(
                mx.linalg.norm(got[0] - want) <= _REPLAY_TOLERANCE * mx.linalg.norm(want)
            )
        else:  # Other ranks need its part of their sums.
            mx.eval(build(inputs, again.select(sequences)))
    if not agrees:
        replayer.disable("its replay gives another result")
    replayer.programs.clear()


def _footprint(cache: Cache) -> Footprint:
    windows = [part for part in parts.stateful(cache) if hasattr(part, "keys")]
    others = [part for part in parts.stateful(cache) if not hasattr(part, "keys")]
    compressed = sum(getattr(part, "bytes_per_token", 0) for part in others)
    widest = max((getattr(part, "max_size", UNLIMITED) for part in windows), default=0)
    return Footprint(
        per_token=sum(map(_bytes_per_token, parts.growing(cache))),
        per_window_token=sum(map(_bytes_per_token, windows)) + compressed,
        window=UNLIMITED if compressed else widest,
        fixed=sum(map(_bytes_of_state, others)),
    )


def _bytes_per_token(part: parts.Part) -> int:
    return 0 if part.keys is None else int(part.nbytes // part.keys.shape[2])


def _bytes_of_state(part: parts.Part) -> int:
    try:
        return int(part.nbytes)
    except (AttributeError, NotImplementedError):  # A family's own kind of cache need not say.
        return 0


def _capacity() -> int:
    """A node knows its machine's memory, but not how much of it a GPU may use."""
    if mx.default_device() == mx.cpu:
        return UNLIMITED
    info = mx.device_info()
    if mx.metal.is_available():
        # Metal's figure is advice: a model that was placed beyond it still needs a cache.
        available = max(
            int(info["max_recommended_working_set_size"]) - mx.get_active_memory(), 2 << 30
        )
    else:
        available = int(info["free_memory"]) + mx.get_cache_memory()
    return available // 4 * 3  # The rest is working space.
