// The SIMD layer in plain C++, for any processor. It is also the layer's specification.
#pragma once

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

inline float sum(Floats v) {
  return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

inline Floats sum_each(const PerLane<Floats>& v) {
  return each_lane<Floats>([&](int i) { return sum(v[i]); });
}

inline PerLane<Floats> transpose(const PerLane<Floats>& rows) {
  PerLane<Floats> columns;
  for (int j = 0; j < kLanes; j++)
    columns[j] = each_lane<Floats>([&](int i) { return rows[i][j]; });
  return columns;
}

// Reads `Count` words of each row, from byte `offset` on. Lane i of vector j is word j of row i.
template <int Count>
std::array<Ints, 4> load_transposed(const Rows& rows, int64_t offset) {
  std::array<Ints, 4> words{};
  for (int j = 0; j < Count; j++) {
    words[j] = each_lane<Ints>([&](int i) { return load_word(rows[i] + offset + 4 * j); });
  }
  return words;
}

// Replaces each byte, which is below 16, with that entry of `table`.
inline Ints look_up(const ByteTable& table, Ints indices) {
  auto bytes = std::bit_cast<std::array<uint8_t, sizeof(Ints)>>(indices);
  for (uint8_t& byte : bytes) byte = table[byte];
  return std::bit_cast<Ints>(bytes);
}

constexpr int half_of(int byte) { return byte / (kBlockSize / 2); }

// The dot product of each lane's codes, none above `Largest`, with the same block.
template <int Largest>
Ints dot(const Codes& codes, const Block& block) {
  Floats halves[2]{};  // Exact, and more processors multiply vectors of floats than of integers.
  for (int i = 0; i < kBlockSize; i++) {
    halves[half_of(i)] += to_floats((codes[i / 4] >> (i % 4 * 8)) & 0xff) * float(block.bytes[i]);
  }
  return each_lane<Ints>([&](int i) {
    return int(halves[0][i]) * block.multipliers[0] + int(halves[1][i]) * block.multipliers[1];
  });
}

}  // namespace exo::simd
