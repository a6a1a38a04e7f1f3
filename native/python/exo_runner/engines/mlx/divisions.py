"""How a tensor split cuts each kind of block. mlx-lm's families agree on these names.

Placement checks the same sizes before it splits a model: see `storage/models/splits.go`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from .model import Module


@dataclass(frozen=True)
class Division:
    """One kind of piece, such as a head, that the ranks deal out. A block may lack any name."""

    # It applies to a block that has this member.
    mark: str
    # How many pieces a block has. With none, it does not apply either.
    pieces: Callable[[Module, int], int]
    # Members of which a rank keeps the outputs, or the entries, that belong to its pieces.
    outputs: tuple[str, ...] = ()
    # The same, for members that lay several sections end to end, with the sections' sizes.
    sectioned: dict[str, Callable[[Module], list[int]]] = field(default_factory=dict)
    # Projections of which it keeps the inputs, so that the ranks' results add up.
    inputs: tuple[str, ...] = ()
    # Attributes that are in proportion to the pieces.
    counts: tuple[str, ...] = ()
    # Whether ranks may take different numbers of pieces, and whether several may take the same one.
    uneven: bool = False
    repeated: bool = False


_HEADS = ("n_heads", "num_heads", "num_attention_heads")
_KV_HEADS = ("n_kv_heads", "num_kv_heads", "num_key_value_heads")
# Kernels are fastest on whole vectors, even where no quantization group binds them.
_ALIGNMENT = 32


def _first_of(names: tuple[str, ...]) -> Callable[[Module, int], int]:
    return lambda block, _: next((getattr(block, n) for n in names if hasattr(block, n)), 0)


def _groups_entering(name: str) -> Callable[[Module, int], int]:
    def count(block: Module, ranks: int) -> int:
        if "scales" in block[name]:
            return int(block[name].scales.shape[-1])
        width: int = block[name].weight.shape[-1]
        vectors = width // math.gcd(width, _ALIGNMENT)
        return vectors if vectors >= ranks else width

    return count


def _qkv(block: Module) -> list[int]:
    return [block.key_dim, block.key_dim, block.value_dim]


def _xbc(block: Module) -> list[int]:
    return [block.intermediate_size, *[block.n_groups * block.ssm_state_size] * 2]


DIVISIONS = (
    # Query heads. Latent attention has `q_b_proj`, and two matrices for each head.
    Division(
        mark="o_proj",
        pieces=_first_of(_HEADS),
        outputs=("q_proj", "q_b_proj", "embed_q", "unembed_out", "g_proj", "sinks"),
        inputs=("o_proj",),
        counts=_HEADS,
    ),
    # KV heads. Latent attention has none, so every rank computes and caches the whole latent.
    Division(
        mark="o_proj",
        pieces=_first_of(_KV_HEADS),
        outputs=("k_proj", "v_proj"),
        counts=_KV_HEADS,
        repeated=True,
    ),
    # The key heads of a gated delta network, each with its value heads.
    Division(
        mark="out_proj",
        pieces=_first_of(("num_k_heads",)),
        outputs=(
            *("in_proj_qkvz", "in_proj_ba", "in_proj_z", "in_proj_b", "in_proj_a"),
            *("dt_bias", "A_log"),
        ),
        sectioned={"in_proj_qkv": _qkv, "conv1d": _qkv},
        inputs=("out_proj",),
        counts=("num_k_heads", "num_v_heads", "key_dim", "value_dim", "conv_dim"),
    ),
    # The groups of a Mamba-2 mixer, each with its heads.
    Division(
        mark="out_proj",
        pieces=_first_of(("n_groups",)),
        outputs=("dt_bias", "A_log", "D", "norm"),
        sectioned={
            "in_proj": lambda block: [block.intermediate_size, *_xbc(block), block.num_heads],
            "conv1d": _xbc,
        },
        inputs=("out_proj",),
        counts=("n_groups", "num_heads", "intermediate_size", "conv_dim"),
    ),
    # The channels of an MLP, or of every expert at once.
    Division(
        mark="down_proj",
        pieces=_groups_entering("down_proj"),
        outputs=("gate_proj", "up_proj"),
        inputs=("down_proj",),
        uneven=True,
    ),
    Division(
        mark="fc2", pieces=_groups_entering("fc2"), outputs=("fc1",), inputs=("fc2",), uneven=True
    ),
)

# Projections that are not cut, but are applied to a rank's part of a sum.
APPLIED_TO_PARTS = ("fc2_latent_proj",)
