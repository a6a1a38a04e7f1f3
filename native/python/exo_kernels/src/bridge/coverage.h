// What the operations share. Each takes the arguments of its MLX namesake, and decides whether a
// kernel covers the call.
//
// An empty result leaves the call to MLX. That includes every invalid call, so errors are MLX's.
#pragma once

#include <optional>

#include "bridge/primitive.h"
#include "mlx/device.h"

namespace exo::operations {

using MaybeArray = std::optional<mx::array>;

inline bool on_cpu() { return mx::default_device().type == mx::Device::cpu; }

inline bool is_activation(const mx::array& x) {
  return on_cpu() && x.dtype() == mx::float32 && x.ndim() > 0 && x.size() > 0;
}

inline bool is_float(const mx::array& a) {
  return a.dtype() == mx::float32 || a.dtype() == mx::bfloat16 || a.dtype() == mx::float16;
}

inline bool is_float_vector(const mx::array& a, int length) {
  return is_float(a) && a.shape() == mx::Shape{length};
}

inline bool broadcasts_to(const mx::array& a, const mx::Shape& shape) {
  if (a.ndim() > shape.size()) return false;
  for (int back = 1; back <= int(a.ndim()); back++) {
    if (a.shape(-back) != 1 && a.shape(-back) != shape[shape.size() - back]) return false;
  }
  return true;
}

inline const Tensor* optional_input(const Tensors& in, size_t index) {
  return index < in.size() ? &in[index] : nullptr;
}

}  // namespace exo::operations
