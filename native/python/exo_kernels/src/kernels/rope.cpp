// Rotary position embedding. All heads share the sines and cosines of a position.

#include <algorithm>
#include <cmath>

#include "kernels/kernels.h"
#include "pool.h"

namespace exo::kernels {
namespace {

// Radians per position, for each pair.
std::vector<float> frequencies_of(const Rotation& rotation) {
  int pairs = rotation.dims / 2;
  std::vector<float> frequencies(pairs);
  for (int i = 0; i < pairs; i++) {
    frequencies[i] = rotation.periods ? 1 / rotation.periods->at<float>()[i]
                                      : std::exp(-i * (std::log(rotation.base) / pairs));
  }
  return frequencies;
}

template <bool Interleaved>
void rotate(const float* x, const float* cosines, const float* sines, int pairs, float* out) {
  for (int i = 0; i < pairs; i++) {
    int first = Interleaved ? 2 * i : i;
    int second = Interleaved ? 2 * i + 1 : i + pairs;
    float a = x[first], b = x[second];
    out[first] = a * cosines[i] - b * sines[i];
    out[second] = a * sines[i] + b * cosines[i];
  }
}

}  // namespace

void rope(const Tensor& x, const Tensor& offsets, const Rotation& rotation, const Tensor& out) {
  const int length = x.height();
  const int64_t tokens = int64_t{x.shape[0]} * length;
  const int64_t heads = x.rows() / tokens;
  const int pairs = rotation.dims / 2;
  const std::vector<float> frequencies = frequencies_of(rotation);
  const auto rotate_row = rotation.interleaved ? rotate<true> : rotate<false>;

  parallel_for(tokens, 8 * heads * x.width(), [&](int64_t begin, int64_t end) {
    std::vector<float> cosines(pairs), sines(pairs);
    for (int64_t token = begin; token < end; token++) {
      int64_t sequence = token / length, step = token % length;
      int offset = offsets.at<int32_t>()[offsets.width() == 1 ? 0 : sequence];
      float position = (offset + step) * rotation.scale;
      for (int i = 0; i < pairs; i++) {
        float angle = position * frequencies[i];
        cosines[i] = std::cos(angle);
        sines[i] = std::sin(angle);
      }
      for (int64_t head = 0; head < heads; head++) {
        int64_t row = (sequence * heads + head) * length + step;
        const float* from = x.row<float>(row);
        float* to = out.at<float>() + row * x.width();
        rotate_row(from, cosines.data(), sines.data(), pairs, to);
        std::copy(from + rotation.dims, from + x.width(), to + rotation.dims);
      }
    }
  });
}

}  // namespace exo::kernels
