// The SIMD layer in plain C++, for any processor. It is also the layer's specification.
#pragma once

#include <algorithm>
#include <bit>

#include "simd/types.h"

namespace exo::simd {

// The vector with `function(i)` in lane i.
template <typename Vector>
Vector each_lane(auto function) {
  Vector v;
  for (int i = 0; i < 4; i++) {
    v.low[i] = function(i);
    v.high[i] = function(i + 4);
  }
  return v;
}

// A hint to compute `v` here and once, instead of folding it into each of its uses.
inline Floats in_register(Floats v) { return v; }

inline Floats splat(float x) { return x; }

// a * b + c, rounded once or twice.
inline Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

// Loads and stores need no alignment.
inline Floats load(const float* from) {
  return each_lane<Floats>([&](int i) { return from[i]; });
}

inline Ints load(const uint8_t* from) {
  return each_lane<Ints>([&](int i) { return from[i]; });
}

inline Floats load(const BFloat16* from) {
  return Floats(each_lane<Ints>([&](int i) { return from[i].bits; }) << 16);
}

inline Floats load(const Float16* from) {
  Ints half = each_lane<Ints>([&](int i) { return from[i].bits; });
  // Multiplying corrects the exponent's bias, for subnormal numbers too.
  Ints magnitude = Ints(Floats((half & 0x7fff) << 13) * 0x1p112f);
  Ints not_finite = (half & 0x7c00) == 0x7c00;
  return Floats(magnitude | (not_finite & 0x7f800000) | ((half & 0x8000) << 16));
}

inline void store(float* to, Floats v) {
  for (int i = 0; i < kLanes; i++) to[i] = v[i];
}

// Rounds to the nearest, and ties to even. Each lane is NaN or within float16's range.
inline void store(Float16* to, Floats v) {
  Ints magnitude = Ints(v) & 0x7fffffff;
  Ints normal = (magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  // The last bit of 0.5 is worth as much as that of a subnormal float16.
  Ints subnormal = Ints(Floats(magnitude) + 0.5f) - Ints(splat(0.5f));
  Ints half = select(Floats(magnitude) < 0x1p-14f, subnormal, normal);
  half = select(v == v, half, Ints(0x7e00)) | ((Ints(v) >> 16) & 0x8000);
  for (int i = 0; i < kLanes; i++) to[i].bits = half[i];
}

// Each lane is within a byte's range.
inline void store(int8_t* to, Ints v) {
  for (int i = 0; i < kLanes; i++) to[i] = v[i];
}

// It may or may not notice NaN.
inline float max(Floats v) { return std::max({v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]}); }

inline float sum(Floats v) {
  return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

// Lane i is the sum of vector i, in an order that is the same for every i.
inline Floats sum_each(const PerLane<Floats>& v) {
  return each_lane<Floats>([&](int i) { return sum(v[i]); });
}

// Replaces each byte, which is below 16, with that entry of `table`.
inline Ints look_up(const ByteTable& table, Ints indices) {
  auto bytes = std::bit_cast<std::array<uint8_t, sizeof(Ints)>>(indices);
  for (uint8_t& byte : bytes) byte = table[byte];
  return std::bit_cast<Ints>(bytes);
}

// How many rows of an integer product the registers hold sums for.
constexpr int kTileRows = 4;

// The exact dot products of `kRows` rows of activations with a column of codes in each lane, for
// a tile of `Rows` rows. No code is above `Largest`, and each counts as itself less `kZero`.
template <int Largest, int Rows>
class Dot {
 public:
  static constexpr int kRows = 1;
  static constexpr int kZero = 0;

  // Eight codes, a byte each, meet the eight activations from `at` on. A block takes four calls.
  void add(Ints first, Ints second, const int8_t* const* rows, int64_t at) {
    for (int i = 0; i < 8; i++) {
      sums_ += to_floats(((i < 4 ? first : second) >> (i % 4 * 8)) & 0xff) * float((*rows)[at + i]);
    }
  }

  Ints total(int) const {
    return each_lane<Ints>([&](int i) { return int(sums_[i]); });
  }

 private:
  Floats sums_{};  // Exact for a block, and more processors multiply floats than integers.
};

}  // namespace exo::simd
