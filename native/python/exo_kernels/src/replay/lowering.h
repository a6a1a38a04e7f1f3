// Puts kernels in the place of MLX's own small operations, which are scalar and cannot be fused.
#pragma once

#include "bridge/coverage.h"

namespace exo::replay {

// An equal of `node` that kernels and views compute from its inputs, if there is one.
operations::MaybeArray lower(const mx::array& node);

}  // namespace exo::replay
