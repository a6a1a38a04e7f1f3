// The SIMD layer in plain C++, for any processor. It is also the layer's specification.
#pragma once

#include <bit>
#include <cstring>

#include "simd/types.h"

namespace exo::simd {

inline Floats splat(float x) { return Floats{x, x, x, x, x, x, x, x}; }

// a * b + c, rounded once or twice.
inline Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

// Loads need no alignment.
inline Floats load(const float* from) {
  Floats v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

inline Floats load(const BFloat16* from) {
  Floats v;
  for (int i = 0; i < kLanes; i++) v[i] = std::bit_cast<float>(uint32_t{from[i].bits} << 16);
  return v;
}

inline Floats load(const Float16* from) {
  Ints half;
  for (int i = 0; i < kLanes; i++) half[i] = from[i].bits;
  // Multiplying corrects the exponent's bias, for subnormal numbers too.
  Ints magnitude = Ints(Floats((half & 0x7fff) << 13) * 0x1p112f);
  Ints not_finite = (half & 0x7c00) == 0x7c00;
  return Floats(magnitude | (not_finite & 0x7f800000) | ((half & 0x8000) << 16));
}

// Rounds to the nearest, and ties to even. Each lane is NaN or within float16's range.
inline void store(Float16* to, Floats v) {
  Ints magnitude = Ints(v) & 0x7fffffff;
  Ints normal = (magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  // The last bit of 0.5 is worth as much as that of a subnormal float16.
  Ints subnormal = Ints(Floats(magnitude) + 0.5f) - Ints(splat(0.5f));
  Ints half = Floats(magnitude) < 0x1p-14f ? subnormal : normal;
  half = (v == v ? half : 0x7e00) | ((Ints(v) >> 16) & 0x8000);
  for (int i = 0; i < kLanes; i++) to[i].bits = half[i];
}

inline float sum(Floats v) {
  return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

// Lane i of the result is sum(v[i]).
inline Floats sum_each(const PerLane<Floats>& v) {
  Floats sums;
  for (int i = 0; i < kLanes; i++) sums[i] = sum(v[i]);
  return sums;
}

inline PerLane<Floats> transpose(const PerLane<Floats>& rows) {
  PerLane<Floats> columns;
  for (int i = 0; i < kLanes; i++) {
    for (int j = 0; j < kLanes; j++) columns[j][i] = rows[i][j];
  }
  return columns;
}

// Lane i of the result's vector j is rows[i][offset + j].
inline std::array<Ints, 4> load_transposed(const PerLane<const uint32_t*>& rows, int offset) {
  std::array<Ints, 4> words;
  for (int i = 0; i < kLanes; i++) {
    for (int j = 0; j < 4; j++) words[j][i] = rows[i][offset + j];
  }
  return words;
}

// The dot product of each lane's 32 nibbles with the same 32 bytes, none of which is -128.
inline Ints dot(const Nibbles& nibbles, const int8_t* bytes) {
  Ints total{};
  for (int word = 0; word < 8; word++) {
    for (int byte = 0; byte < 4; byte++) {
      total += ((nibbles[word] >> (8 * byte)) & 0xff) * int32_t{bytes[4 * word + byte]};
    }
  }
  return total;
}

}  // namespace exo::simd
