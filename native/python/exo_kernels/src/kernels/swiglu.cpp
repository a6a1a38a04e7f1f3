#include "kernels/kernels.h"
#include "pool.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

using simd::Floats;

// x * sigmoid(x), arranged so that the exponential cannot overflow.
Floats silu(Floats x) {
  Floats decay = simd::exp_nonpositive(-simd::abs(x));
  return simd::select(x < 0.0f, x * decay, x) / (1.0f + decay);
}

}  // namespace

void swiglu(const Tensor& gate, const Tensor& x, const Tensor& out) {
  const int width = x.width();
  parallel_for(x.rows(), 16 * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
      const float* gates = gate.row<float>(row);
      const float* from = x.row<float>(row);
      float* to = out.row<float>(row);
      for (int i = 0; i < width; i += simd::kLanes) {
        int left = width - i;
        simd::store(to + i, silu(simd::load(gates + i, left)) * simd::load(from + i, left), left);
      }
    }
  });
}

}  // namespace exo::kernels
