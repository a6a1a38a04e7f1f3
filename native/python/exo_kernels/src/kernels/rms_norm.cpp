#include <cmath>

#include "kernels/kernels.h"
#include "pool.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

void normalize(const float* x, const float* weight, int width, float epsilon, float* out) {
  simd::Floats squares{};
  for (int i = 0; i < width; i += simd::kLanes) {
    simd::Floats v = simd::load(x + i, width - i);
    squares = simd::multiply_add(v, v, squares);
  }
  float factor = 1 / std::sqrt(simd::sum(squares) / width + epsilon);
  for (int i = 0; i < width; i++) out[i] = weight ? x[i] * factor * weight[i] : x[i] * factor;
}

}  // namespace

void rms_norm(const Tensor& x, const Tensor* weight, float epsilon, const Tensor& out) {
  const float* weights = weight ? weight->at<float>() : nullptr;
  parallel_for(x.rows(), 4 * x.width(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
      normalize(x.row<float>(row), weights, x.width(), epsilon, out.row<float>(row));
    }
  });
}

}  // namespace exo::kernels
