// The rows of a quantized KV cache, as the runner's kv_quantization.py defines them: codes of 4 or
// 8 bits, and then a float16 scale and bias for each group of 32.
#pragma once

#include "simd/simd.h"

namespace exo::kernels {

constexpr int kKvGroup = 32;

constexpr int kv_bits(int row_bytes, int width) { return 8 * row_bytes / width - 1; }

// Calls `function` with the index and the value of each vector of a row.
inline void read_kv_row(const std::byte* row, int width, int bits, auto function) {
  const auto* codes = reinterpret_cast<const uint8_t*>(row);
  const auto* pairs = reinterpret_cast<const Float16*>(row + width * bits / 8);
  for (int start = 0; start < width; start += kKvGroup, pairs += 2) {
    const auto [scale, bias] = simd::load_pair(pairs);
    for (int i = start; i < start + kKvGroup; i += simd::kLanes) {
      const simd::Ints code = bits == 8 ? simd::load(codes + i) : simd::load_nibbles(codes + i / 2);
      function(i, simd::multiply_add(simd::to_floats(code), scale, bias));
    }
  }
}

}  // namespace exo::kernels
