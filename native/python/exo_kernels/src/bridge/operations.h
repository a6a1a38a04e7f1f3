// Decides which calls the kernels cover. Each operation takes the arguments of its MLX namesake.
//
// An empty result leaves the call to MLX. That includes every invalid call, so errors are MLX's.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "bridge/primitive.h"

namespace exo::operations {

using MaybeArray = std::optional<mx::array>;
using Mask = std::variant<std::monostate, std::string, mx::array>;
using Offset = std::variant<int, mx::array>;

// x @ weight.T
MaybeArray dense_matmul(const mx::array& x, const mx::array& weight);

MaybeArray quantized_matmul(const mx::array& x, const mx::array& codes, const mx::array& scales,
                            const MaybeArray& biases, bool transpose, std::optional<int> group_size,
                            std::optional<int> bits, const std::string& mode);

MaybeArray attention(const mx::array& queries, const mx::array& keys, const mx::array& values,
                     float scale, const Mask& mask, const MaybeArray& sinks);

MaybeArray rms_norm(const mx::array& x, const MaybeArray& weight, float epsilon);

MaybeArray rope(const mx::array& x, int dims, bool traditional, std::optional<float> base,
                float scale, const Offset& offset, const MaybeArray& freqs);

MaybeArray swiglu(const mx::array& gate, const mx::array& x);

// x.astype(mx.float16), except that it saturates.
MaybeArray to_float16(const mx::array& x);

}  // namespace exo::operations
