"""Shards a block's weights for tensor parallelism, by the rules in `divisions`."""

import itertools
from dataclasses import dataclass

import mlx.core as mx
from mlx_lm.models.switch_layers import QuantizedSwitchLinear, SwitchLinear

from .divisions import APPLIED_TO_PARTS, DIVISIONS, Division
from .model import Module

# The arrays of a projection that have an axis for its inputs. Its "bias" has not.
_MATRICES = ("weight", "scales", "biases")


@dataclass(frozen=True)
class Portion:
    """Pieces [first, end) out of `pieces`."""

    first: int
    end: int
    pieces: int

    def span(self, size: int) -> tuple[int, int]:
        if size * self.first % self.pieces or size * self.end % self.pieces:
            raise ValueError(f"a size of {size} cannot be cut into {self.pieces} pieces")
        return size * self.first // self.pieces, size * self.end // self.pieces

    def take(self, array: mx.array, axis: int, sections: list[int] | None = None) -> mx.array:
        sections = sections or [array.shape[axis]]
        starts = itertools.accumulate(sections, initial=0)
        kept = []
        for start, size in zip(starts, sections, strict=False):
            first, end = self.span(size)
            kept.append(
                array[(*[slice(None)] * (axis % array.ndim), slice(start + first, start + end))]
            )
        return mx.contiguous(mx.concatenate(kept, axis))  # A view would keep the whole alive.


@dataclass(frozen=True)
class Kept:
    """What a projection has kept, as its attribute `kept`, so that an adapter can be cut alike."""

    portion: Portion
    of_inputs: bool
    sections: list[int] | None = None


def cut(block: Module, rank: int, ranks: int) -> bool:
    """Shards a block and its children. Returns whether its output needs an all-reduce."""
    partial = False
    for module, division in itertools.product(block.modules(), DIVISIONS):
        if division.mark in module and (pieces := division.pieces(module, ranks)):
            _divide(module, division, _portion(division, pieces, rank, ranks))
            partial = True
    for name in APPLIED_TO_PARTS:
        if name in block:
            _count_bias_once(block[name], rank == 0)
    return partial


def _portion(division: Division, pieces: int, rank: int, ranks: int) -> Portion:
    if pieces % ranks == 0:
        return Portion(rank, rank + 1, ranks)
    if division.uneven and pieces > ranks:
        return Portion(pieces * rank // ranks, pieces * (rank + 1) // ranks, pieces)
    if division.repeated and ranks % pieces == 0:
        piece = pieces * rank // ranks
        return Portion(piece, piece + 1, pieces)
    name = next(iter((*division.outputs, *division.sectioned)))
    raise ValueError(f"{ranks} ranks cannot share the {pieces} pieces of {name}")


def _divide(block: Module, division: Division, portion: Portion) -> None:
    for name in filter(block.__contains__, (*division.outputs, *division.sectioned)):
        sections = division.sectioned[name](block) if name in division.sectioned else None
        if isinstance(block[name], mx.array):
            block[name] = portion.take(block[name], 0)
        else:
            _keep_outputs(block[name], portion, sections)
    for name in division.inputs:
        for array in arrays_of(block[name], _MATRICES):
            block[name][array] = portion.take(block[name][array], -1)
        block[name].kept = Kept(portion, of_inputs=True)
        _count_bias_once(block[name], portion.first == 0)
    for name in division.counts:
        if hasattr(block, name):
            first, end = portion.span(getattr(block, name))
            setattr(block, name, end - first)


def _keep_outputs(member: Module, portion: Portion, sections: list[int] | None) -> None:
    axis = 1 if isinstance(member, SwitchLinear | QuantizedSwitchLinear) else 0  # After the expert.
    for array in arrays_of(member):
        member[array] = portion.take(member[array], axis, sections)
    member.kept = Kept(portion, of_inputs=False, sections=sections)
    if hasattr(member, "groups"):  # A depthwise convolution.
        member.groups = member.weight.shape[0]


def _count_bias_once(projection: Module, here: bool) -> None:
    if not here and "bias" in projection:
        projection.bias = mx.zeros_like(projection.bias)


def arrays_of(member: Module, names: tuple[str, ...] = (*_MATRICES, "bias")) -> list[str]:
    """Which of the names a projection has. A format without offsets has None for "biases"."""
    return [name for name in names if member.get(name) is not None]
