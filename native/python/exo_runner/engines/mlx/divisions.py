"""How a tensor split cuts each kind of block. mlx-lm's families agree on these names.

The node checks the same sizes before it places a tensor split.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from .model import Module


@dataclass(frozen=True)
class Division:
    """A unit, such as a head, that is divided among the ranks. Missing members are skipped."""

    # The rule applies to blocks that have this member.
    mark: str
    # How many pieces a block has. With zero, the rule does not apply.
    pieces: Callable[[Module, int], int]
    # Column-parallel members: a rank keeps the outputs or entries of its own pieces.
    outputs: tuple[str, ...] = ()
    # The same for fused members, with the sizes of their sections.
    sectioned: dict[str, Callable[[Module], list[int]]] = field(default_factory=dict)
    # Row-parallel projections: a rank keeps its inputs, and the ranks' results are summed.
    inputs: tuple[str, ...] = ()
    # Attributes that scale with the number of pieces.
    counts: tuple[str, ...] = ()
    # Whether ranks may take different numbers of pieces, and whether several may take the same one.
    uneven: bool = False
    repeated: bool = False


_HEADS = ("n_heads", "num_heads", "num_attention_heads")
_KV_HEADS = ("n_kv_heads", "num_kv_heads", "num_key_value_heads")
# Kernels are fastest on whole vectors, so unquantized weights are aligned too.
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
        mark="output_linear",
        pieces=_groups_entering("output_linear"),
        sectioned={"input_linear": lambda block: [len(block.input_linear.weight) // 2] * 2},
        inputs=("output_linear",),
        uneven=True,
    ),
    Division(
        mark="fc2", pieces=_groups_entering("fc2"), outputs=("fc1",), inputs=("fc2",), uneven=True
    ),
)

# Projections that are not sharded, but are applied to a rank's partial sum.
APPLIED_TO_PARTS = ("fc2_latent_proj",)
