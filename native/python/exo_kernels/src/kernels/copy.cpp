#include <algorithm>

#include "kernels/kernels.h"

namespace exo::kernels {
namespace {

template <typename T>
void copy_as(const Tensor& x, const Tensor& out) {
  const int64_t width = x.width(), stride = x.strides.back();
  parallel_for(x.rows(), 16 * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
      const T* from = x.row<T>(row);
      T* to = out.row<T>(row);
      if (stride == 1) {
        std::copy_n(from, width, to);
      } else {
        for (int64_t i = 0; i < width; i++) to[i] = from[i * stride];
      }
    }
  });
}

bool has_dense_matrices(const Tensor& t) {
  return t.strides.back() == 1 && t.strides[t.strides.size() - 2] == t.width() &&
         int64_t{t.height()} * t.width() <= INT32_MAX;
}

// Finding a row of a KV cache takes longer than copying it.
Tensor with_matrices_as_rows(Tensor t) {
  const int length = t.height() * t.width();
  t.shape.pop_back();
  t.strides.pop_back();
  t.shape.back() = length;
  t.strides.back() = 1;
  return t;
}

}  // namespace

void copy(const Tensor& x, const Tensor& out) {
  if (x.shape.size() > 2 && has_dense_matrices(x) && has_dense_matrices(out)) {
    return copy(with_matrices_as_rows(x), with_matrices_as_rows(out));
  }
  if (x.item_bytes == 1) return copy_as<uint8_t>(x, out);
  if (x.item_bytes == 2) return copy_as<uint16_t>(x, out);
  if (x.item_bytes == 4) return copy_as<uint32_t>(x, out);
  return copy_as<uint64_t>(x, out);
}

void concatenate(std::span<const Tensor> parts, int axis, const Tensor& out) {
  Tensor place = out;
  for (const Tensor& part : parts) {
    place.shape = part.shape;
    copy(part, place);
    place.data = place.at<std::byte>() + part.shape[axis] * out.strides[axis] * out.item_bytes;
  }
}

}  // namespace exo::kernels
