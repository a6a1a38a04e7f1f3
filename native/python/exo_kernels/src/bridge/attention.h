// mx.fast.scaled_dot_product_attention
#pragma once

#include <string>
#include <variant>

#include "bridge/coverage.h"

namespace exo::operations {

using Mask = std::variant<std::monostate, std::string, mx::array>;

MaybeArray attention(const mx::array& queries, const mx::array& keys, const mx::array& values,
                     float scale, const Mask& mask, const MaybeArray& sinks);

}  // namespace exo::operations
