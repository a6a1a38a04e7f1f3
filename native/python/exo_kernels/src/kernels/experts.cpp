// The small operations with which a mixture chooses its experts and adds up their results.

#include <cmath>
#include <numeric>

#include "kernels/kernels.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

int within(int index, int size) {
  return std::clamp(index < 0 ? index + size : index, 0, size - 1);
}

float sum_of(const float* x, int width) {
  Floats sums{};
  for (int i = 0; i < width; i += kLanes) sums += simd::load(x + i, width - i);
  return simd::sum(sums);
}

}  // namespace

Work softmax(const Tensor& x, const Tensor& out) {
  return each_row(out, 32, [&](int64_t row) {
    const int width = x.width();
    const float* from = x.row<float>(row);
    float* to = out.row<float>(row);
    const float peak = *std::max_element(from, from + width);
    for (int i = 0; i < width; i += kLanes) {
      simd::store(to + i, simd::exp(simd::load(from + i, width - i) - peak), width - i);
    }
    const float total = sum_of(to, width);
    for (int i = 0; i < width; i++) to[i] /= total;
  });
}

Work sum(const Tensor& x, int axis, const Tensor& out) {
  const int terms = x.shape[axis];
  if (axis + 1 == std::ssize(x.shape)) {
    return each_row(out, terms, [&, terms](int64_t row) {
      out.at<float>()[row] = sum_of(x.row<float>(row), terms);
    });
  }
  Tensor first = x;
  first.shape[axis] = 1;
  return each_row(out, 2 * terms, [&out, first, terms, stride = x.strides[axis]](int64_t row) {
    const float* from = first.row<float>(row);
    float* to = out.row<float>(row);
    for (int i = 0, width = out.width(); i < width; i += kLanes) {
      Floats total{};
      for (int term = 0; term < terms; term++)
        total += simd::load(from + term * stride + i, width - i);
      simd::store(to + i, total, width - i);
    }
  });
}

Work argpartition(const Tensor& x, int kth, const Tensor& out) {
  return each_row(out, 256, [&, kth](int64_t row) {
    const float* values = x.row<float>(row);
    uint32_t* indices = out.row<uint32_t>(row);
    std::iota(indices, indices + x.width(), 0);
    // As in MLX, NaN comes last, and ties go by index.
    std::nth_element(indices, indices + kth, indices + x.width(), [&](uint32_t a, uint32_t b) {
      if (values[a] < values[b]) return true;
      if (values[a] > values[b]) return false;
      return std::pair(std::isnan(values[a]), a) < std::pair(std::isnan(values[b]), b);
    });
  });
}

Work take_rows(const Tensor& table, const Tensor& indices, const Tensor& out) {
  return each_row(out, 4, [&](int64_t row) {
    const int index = within(*indices.row<int32_t>(row), table.height());
    std::memcpy(out.row<std::byte>(row), table.row<std::byte>(index), out.width() * out.item_bytes);
  });
}

Work take_along_rows(const Tensor& x, const Tensor& indices, const Tensor& out) {
  return each_row(out, 32, [&](int64_t row) {
    const uint32_t* from = x.row<uint32_t>(row);
    const int32_t* wanted = indices.row<int32_t>(row);
    uint32_t* to = out.row<uint32_t>(row);
    for (int i = 0; i < out.width(); i++) to[i] = from[within(wanted[i], x.width())];
  });
}

}  // namespace exo::kernels
