"""Copies a model at 4 bits in groups of 64: quantize.py MODEL_DIR NEW_DIR.

mlx-lm's default keeps more bits in some matrices of some families, which Q4_0 does not.
"""

import sys

from mlx_lm.convert import convert


def precision(path: str, *_: object) -> bool | dict[str, int]:
    """A router is tiny and sensitive, and llama.cpp does not quantize it at all."""
    is_router = not {"router", "gate"}.isdisjoint(path.split("."))
    return {"group_size": 64, "bits": 8} if is_router else True


if __name__ == "__main__":
    source, target = sys.argv[1:]
    convert(source, target, quantize=True, q_group_size=64, q_bits=4, quant_predicate=precision)
