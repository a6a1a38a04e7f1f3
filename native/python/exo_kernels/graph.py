"""Finds the heavy operations in a lazy graph that bypassed the kernels."""

import mlx.core as mx
from mlx.utils import tree_flatten

from . import native, slow_paths

# MLX's primitives, and the names under which they are reported.
_HEAVY = {
    "Matmul": "matmul",
    "AddMM": "addmm",
    "GatherMM": "gather_mm",
    "BlockMaskedMM": "block_masked_mm",
    "SegmentedMM": "segmented_mm",
    "QuantizedMatmul": "quantized_matmul",
    "GatherQMM": "gather_qmm",
    "QQMatmul": "qqmm",
    "GatherQQMM": "gather_qqmm",
    "Convolution": "convolution",
}


def audit(trees: object) -> None:
    if not native.kernels:
        return
    arrays = [leaf for leaf in dict(tree_flatten(trees)).values() if isinstance(leaf, mx.array)]
    for primitive in sorted(_HEAVY.keys() & native.kernels.cpu_primitives(arrays)):
        reason = "the model computes it in a way that leads to no kernel"
        slow_paths.record_operation(_HEAVY[primitive], reason)
