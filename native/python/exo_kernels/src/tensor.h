// The kernels' view of an array. It keeps them free of MLX, and so quick to compile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "simd/types.h"

namespace exo {

enum class Type { kBool, kUint8, kInt32, kUint32, kBFloat16, kFloat16, kFloat32, kOther };

// A Tensor borrows its data. A row runs along the last axis and is contiguous when a kernel sees
// it; the other axes may have any stride, as in a view of a KV cache or a broadcast mask.
struct Tensor {
  void* data;
  Type type;
  int item_bytes;
  std::vector<int> shape;
  std::vector<int64_t> strides;  // In elements.

  int width() const { return shape.back(); }
  int height() const { return shape[shape.size() - 2]; }

  int64_t rows() const {
    int64_t count = 1;
    for (size_t axis = 0; axis + 1 < shape.size(); axis++) count *= shape[axis];
    return count;
  }

  // The start of a row, counting through all axes but the last.
  template <typename T>
  T* row(int64_t index) const {
    int64_t offset = 0;
    for (int axis = int(shape.size()) - 2; index > 0; axis--) {
      const int size = shape[axis];
      if (size == 1) continue;
      const int64_t above = index < size ? 0 : index / size;  // Dividing is slow.
      offset += (index - above * size) * strides[axis];
      index = above;
    }
    return reinterpret_cast<T*>(static_cast<std::byte*>(data) + offset * item_bytes);
  }

  // The first element under the given indices of the leading axes.
  template <typename T>
  T* at(auto... indices) const {
    int64_t offset = 0;
    int axis = 0;
    ((offset += indices * strides[axis++]), ...);
    return static_cast<T*>(data) + offset;
  }
};

// Calls `function` with a value of the C++ type for `type`, which is one of the float types.
void with_float_type(Type type, auto function) {
  if (type == Type::kBFloat16) return function(BFloat16{});
  if (type == Type::kFloat16) return function(Float16{});
  return function(float{});
}

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace exo
