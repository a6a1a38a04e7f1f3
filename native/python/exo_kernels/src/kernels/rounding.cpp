// Rounds activations for the integer product. Each group of the weights has its own step, so an
// outlier costs only its neighbours their precision.

#include "kernels/kernels.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

constexpr float kLargestByte = 127;

template <int Size>
void round_row(const float* x, int depth, int8_t* bytes) {
  float* factors = reinterpret_cast<float*>(bytes + depth);
  for (int start = 0; start < depth; start += Size, factors += 2) {
    Floats peaks = simd::splat(1e-30f);  // A step's inverse has to be finite.
    for (int i = start; i < start + Size; i += kLanes) {
      peaks = simd::max(simd::abs(simd::load(x + i)), peaks);
    }
    const float peak = simd::max(peaks), per_step = kLargestByte / peak;
    Floats sums{};
    for (int i = start; i < start + Size; i += kLanes) {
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

Work round(const Tensor& x, int group_size, const Tensor& out) {
  const auto round = group_size == 32   ? round_row<32>
                     : group_size == 64 ? round_row<64>
                                        : round_row<128>;
  return each_row(out, 32, [&, round](int64_t row) {
    round(x.row<float>(row), x.width(), out.row<int8_t>(row));
  });
}

}  // namespace exo::kernels
