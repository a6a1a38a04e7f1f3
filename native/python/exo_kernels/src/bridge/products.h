// The operations that multiply matrices.
#pragma once

#include <string>

#include "bridge/coverage.h"

namespace exo::operations {

// x @ weight.T
MaybeArray linear(const mx::array& x, const mx::array& weight);

MaybeArray matmul(const mx::array& a, const mx::array& b);

MaybeArray gather_mm(const mx::array& a, const mx::array& b, const MaybeArray& lhs_indices,
                     const MaybeArray& rhs_indices);

MaybeArray quantized_matmul(const mx::array& x, const mx::array& codes, const mx::array& scales,
                            const MaybeArray& biases, bool transpose, std::optional<int> group_size,
                            std::optional<int> bits, const std::string& mode);

MaybeArray gather_qmm(const mx::array& x, const mx::array& codes, const mx::array& scales,
                      const MaybeArray& biases, const MaybeArray& lhs_indices,
                      const MaybeArray& rhs_indices, bool transpose, std::optional<int> group_size,
                      std::optional<int> bits, const std::string& mode,
                      const MaybeArray& global_scale);

}  // namespace exo::operations
