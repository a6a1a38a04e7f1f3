// Rounds activations for the integer product. Each block has its own step, so an
// outlier costs only its neighbours their precision.

#include "kernels/packing.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

constexpr float kLargestByte = 127;

void round_row(const float* x, int depth, int8_t* bytes) {
  float* factors = reinterpret_cast<float*>(bytes + depth);
  for (int start = 0; start < depth; start += kBlockCodes, factors += 2) {
    Floats peaks = simd::splat(1e-30f);  // A step's inverse has to be finite.
    for (int i = start; i < start + kBlockCodes; i += kLanes) {
      peaks = simd::max(simd::abs(simd::load(x + i)), peaks);
    }
    const float peak = simd::max(peaks), per_step = kLargestByte / peak;
    Floats sums{};
    for (int i = start; i < start + kBlockCodes; i += kLanes) {
      const Floats v = simd::load(x + i);
      const simd::Ints steps = simd::round(v * per_step);
      simd::store(bytes + i, steps);
      sums += simd::multiply_add(v, Floats{}, simd::to_floats(steps));  // This keeps a NaN.
    }
    factors[0] = peak / kLargestByte;
    factors[1] = factors[0] * simd::sum(sums);
  }
}

}  // namespace

Work round(const Tensor& x, const Tensor& out) {
  return each_row(
      out, 32, [&](int64_t row) { round_row(x.row<float>(row), x.width(), out.row<int8_t>(row)); });
}

}  // namespace exo::kernels
