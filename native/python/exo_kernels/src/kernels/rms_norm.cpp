#include <cmath>

#include "kernels/kernels.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

void normalize(const float* x, const float* weight, int width, float epsilon, float* out) {
  constexpr int kChains = 4;  // Or each sum would wait for the one before.
  simd::Floats squares[kChains]{};
  for (int start = 0; start < width; start += kChains * simd::kLanes) {
#pragma GCC unroll 4
    for (int chain = 0; chain < kChains; chain++) {
      const int i = start + chain * simd::kLanes;
      if (i >= width) break;
      const simd::Floats v = simd::load(x + i, width - i);
      squares[chain] = simd::multiply_add(v, v, squares[chain]);
    }
  }
  const float total = simd::sum((squares[0] + squares[1]) + (squares[2] + squares[3]));
  const float factor = 1 / std::sqrt(total / width + epsilon);
  for (int i = 0; i < width; i++) out[i] = weight ? x[i] * factor * weight[i] : x[i] * factor;
}

}  // namespace

Work rms_norm(const Tensor& x, const Tensor* weight, float epsilon, const Tensor& out) {
  return each_row(out, 4, [&x, &out, weight, epsilon](int64_t row) {
    const float* weights = weight ? weight->at<float>() : nullptr;
    normalize(x.row<float>(row), weights, x.width(), epsilon, out.row<float>(row));
  });
}

}  // namespace exo::kernels
