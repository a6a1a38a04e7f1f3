#include "kernels/kernels.h"
#include "pool.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

constexpr float kLargestFloat16 = 65504;

// NaN fails both comparisons, and so stays.
simd::Floats saturate(simd::Floats v) {
  v = simd::select(v > kLargestFloat16, simd::splat(kLargestFloat16), v);
  return simd::select(v < -kLargestFloat16, simd::splat(-kLargestFloat16), v);
}

}  // namespace

void to_float16(const Tensor& x, const Tensor& out) {
  const int width = x.width();
  parallel_for(x.rows(), 4 * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
      const float* from = x.row<float>(row);
      Float16* to = out.at<Float16>() + row * width;
      for (int i = 0; i < width; i += simd::kLanes) {
        simd::store(to + i, saturate(simd::load(from + i, width - i)), width - i);
      }
    }
  });
}

}  // namespace exo::kernels
