#include "kernels/kv_rows.h"

#include "kernels/kernels.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

// Spreads the codes evenly from the group's least element to its greatest.
void encode_group(const float* x, int bits, uint8_t* codes, Float16* pair) {
  Floats high = simd::load(x), minus_low = -high, poison{};
  for (int i = 0; i < kKvGroup; i += kLanes) {
    const Floats v = simd::load(x + i);
    high = simd::max(v, high);
    minus_low = simd::max(-v, minus_low);
    poison += v * 0.0f;  // This keeps a NaN.
  }
  auto saturated = [](float v) { return std::clamp(v, -kLargestFloat16, kLargestFloat16); };
  const float low = saturated(-simd::max(minus_low)), largest = (1 << bits) - 1;
  const float factors[] = {(saturated(simd::max(high)) - low) / largest, low + simd::sum(poison)};
  simd::store(pair, simd::load(factors, 2), 2);

  const auto [scale, bias] = simd::load_pair(pair);
  int8_t bytes[kKvGroup];
  for (int i = 0; i < kKvGroup; i += kLanes) {
    Floats steps = simd::max((simd::load(x + i) - bias) / scale, Floats{});
    steps = simd::select(steps > largest, simd::splat(largest), steps);
    simd::store(bytes + i, simd::round(steps) - 128);
  }
  for (int i = 0; i < kKvGroup * bits / 8; i++) {
    codes[i] = bits == 8 ? bytes[i] + 128 : (bytes[2 * i] + 128) | (bytes[2 * i + 1] + 128) << 4;
  }
}

}  // namespace

Work encode_kv(const Tensor& x, const Tensor& out) {
  return each_row(out, 256, [&](int64_t row) {
    const int width = x.width(), bits = kv_bits(4 * out.width(), width);
    const float* from = x.row<float>(row);
    uint8_t* codes = out.row<uint8_t>(row);
    auto* pairs = reinterpret_cast<Float16*>(codes + width * bits / 8);
    for (int i = 0; i < width; i += kKvGroup, pairs += 2) {
      encode_group(from + i, bits, codes + i * bits / 8, pairs);
    }
  });
}

Work decode_kv(const Tensor& rows, const Tensor& out) {
  return each_row(out, 8, [&](int64_t row) {
    Float16* to = out.row<Float16>(row);
    read_kv_row(rows.row<std::byte>(row), out.width(), kv_bits(4 * rows.width(), out.width()),
                [&](int i, Floats v) { simd::store(to + i, simd::saturate_to_float16(v)); });
  });
}

}  // namespace exo::kernels
