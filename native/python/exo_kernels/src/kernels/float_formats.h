// The weights that are multiplied as floats. Each format is a row of a matrix, whose `load` reads
// `kStep` weights from `k` on, of which `available` exist.
#pragma once

#include <bit>

#include "simd/simd.h"

namespace exo::kernels {

// Weights that are widened to float32.
struct Widened {
  static constexpr int kStep = simd::kLanes;

  static simd::Floats activations(const float* x, int available) {
    return simd::load(x, available);
  }
};

template <typename T>
struct PlainRow : Widened {
  static constexpr int kBits = 8 * sizeof(T);

  const T* codes;

  simd::Floats load(int k, int available) const { return simd::load(codes + k, available); }
};

#ifdef __AVX512BF16__
// Here the activations are rounded to bfloat16 instead, as they are in stock MLX.
template <>
struct PlainRow<BFloat16> {
  static constexpr int kBits = 16;
  static constexpr int kStep = 2 * simd::kLanes;

  const BFloat16* codes;

  static simd::Pairs activations(const float* x, int count) { return simd::Pairs::load(x, count); }
  simd::Pairs load(int k, int available) const { return simd::Pairs::load(codes + k, available); }
};
#endif

// The value of a small float without infinities, in the low bits of each lane.
template <int ExponentBits, int FractionBits>
simd::Floats widen_minifloat(simd::Ints codes) {
  constexpr int kSignBit = ExponentBits + FractionBits;
  constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  constexpr float kSmallest = 1.0f / (1 << (kBias + FractionBits - 1));
  const simd::Ints magnitude = codes & ((1 << kSignBit) - 1);
  const simd::Ints normal = (magnitude << (23 - FractionBits)) + ((127 - kBias) << 23);
  const simd::Ints subnormal = simd::Ints(simd::to_floats(magnitude) * kSmallest);
  const simd::Ints sign = (codes >> kSignBit) << 31;
  return simd::Floats(simd::select(magnitude < (1 << FractionBits), subnormal, normal) | sign);
}

// 8-bit floats, in groups of 32 that share a power of two.
struct Mxfp8Row : Widened {
  static constexpr int kBits = 8;

  const uint8_t* codes;
  const uint8_t* scales;

  simd::Floats load(int k, int) const {
    float scale = std::bit_cast<float>(scales[k >> 5] << 23);
    return widen_minifloat<4, 3>(simd::load(codes + k)) * scale;
  }
};

// 4-bit floats, in groups of 16 that share an 8-bit float.
struct Nvfp4Row : Widened {
  static constexpr int kBits = 4;
  static inline const std::array<float, 256> kScales = [] {
    std::array<float, 256> scales;
    for (int code = 0; code < 256; code++)
      scales[code] = widen_minifloat<4, 3>(simd::Ints{} + code)[0];
    return scales;
  }();

  const uint8_t* codes;
  const uint8_t* scales;

  simd::Floats load(int k, int) const {
    return widen_minifloat<2, 1>(simd::load_nibbles(codes + k / 2)) * kScales[scales[k >> 4]];
  }
};

}  // namespace exo::kernels
