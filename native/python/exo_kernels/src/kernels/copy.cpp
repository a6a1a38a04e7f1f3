#include <algorithm>

#include "kernels/kernels.h"
#include "pool.h"

namespace exo::kernels {
namespace {

template <typename T>
void copy_as(const Tensor& x, const Tensor& out) {
  const int64_t width = x.width(), stride = x.strides.back();
  parallel_for(x.rows(), 16 * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
      const T* from = x.row<T>(row);
      T* to = out.at<T>() + row * width;
      if (stride == 1) {
        std::copy_n(from, width, to);
      } else {
        for (int64_t i = 0; i < width; i++) to[i] = from[i * stride];
      }
    }
  });
}

}  // namespace

void copy(const Tensor& x, const Tensor& out) {
  if (x.item_bytes == 1) return copy_as<uint8_t>(x, out);
  if (x.item_bytes == 2) return copy_as<uint16_t>(x, out);
  return copy_as<uint32_t>(x, out);
}

}  // namespace exo::kernels
