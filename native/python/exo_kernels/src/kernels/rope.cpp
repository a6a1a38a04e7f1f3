// Rotary position embedding. All heads share the sines and cosines of a position, and in a replay
// so do all layers.

#include <algorithm>
#include <cmath>

#include "kernels/kernels.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

void rotate_halves(const float* x, const float* cosines, int pairs, float* out) {
  for (int i = 0; i < pairs; i += simd::kLanes) {
    const int left = pairs - i;
    const simd::Floats a = simd::load(x + i, left), b = simd::load(x + pairs + i, left);
    const simd::Floats cosine = simd::load(cosines + i, left);
    const simd::Floats sine = simd::load(cosines + pairs + i, left);
    simd::store(out + i, a * cosine - b * sine, left);
    simd::store(out + pairs + i, a * sine + b * cosine, left);
  }
}

void rotate_neighbours(const float* x, const float* cosines, int pairs, float* __restrict out) {
  for (int i = 0; i < pairs; i++) {
    const float a = x[2 * i], b = x[2 * i + 1], cosine = cosines[i], sine = cosines[pairs + i];
    out[2 * i] = a * cosine - b * sine;
    out[2 * i + 1] = a * sine + b * cosine;
  }
}

}  // namespace

Work angles(const Tensor& offsets, Frequencies frequencies, const Tensor& out) {
  return each_row(out, 1024, [&offsets, &out, frequencies](int64_t token) {
    const auto [scale, base, periods] = frequencies;
    const int length = out.shape[1], pairs = out.width() / 2;
    const int offset = offsets.at<int32_t>()[offsets.width() == 1 ? 0 : token / length];
    const float position = (offset + token % length) * scale;
    const float decay = periods ? 0 : std::log(base) / pairs;
    float* cosines = out.row<float>(token);
    for (int i = 0; i < pairs; i++) {
      const float angle = position * (periods ? 1 / periods->at<float>()[i] : std::exp(-i * decay));
      cosines[i] = std::cos(angle);
      cosines[pairs + i] = std::sin(angle);
    }
  });
}

Work rotate(const Tensor& x, const Tensor& angles, bool interleaved, const Tensor& out) {
  const int64_t heads = x.rows() / angles.rows();
  return each_row(out, 8, [&, interleaved, heads](int64_t row) {
    const float* from = x.row<float>(row);
    float* to = out.at<float>() + row * x.width();
    const int dims = angles.width();
    (interleaved ? rotate_neighbours : rotate_halves)(from, angles.row<float>(row / heads),
                                                      dims / 2, to);
    std::copy(from + dims, from + x.width(), to + dims);
  });
}

}  // namespace exo::kernels
