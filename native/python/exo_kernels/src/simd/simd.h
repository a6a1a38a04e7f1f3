// The SIMD layer: the implementation that the compiler's flags select, and what is built on it.
#pragma once

#include <algorithm>
#include <cstring>

#if defined(__AVX512F__)
#include "simd/avx512.h"
#elif defined(__AVX2__)
#include "simd/avx2.h"
#elif defined(__aarch64__) && !defined(EXO_PORTABLE)
#include "simd/neon.h"
#else
#include "simd/portable.h"
#endif

namespace exo::simd {

// Loads the `available` elements that fit in a vector, and zeros after them. With the matching
// store, this lets the end of a row take the same arithmetic as the rest.
template <typename T>
inline auto load(const T* from, int available) {
  if (available >= kLanes) [[likely]] {
    return load(from);
  }
  T padded[kLanes]{};
  std::copy_n(from, available, padded);
  return load(padded);
}

template <typename T>
inline void store(T* to, Floats v, int available) {
  if (available >= kLanes) [[likely]] {
    return store(to, v);
  }
  T padded[kLanes];
  store(padded, v);
  std::copy_n(padded, available, to);
}

inline Ints load_words(const void* from) { return Ints(load(static_cast<const float*>(from))); }

inline void store_words(void* to, Ints v) { store(static_cast<float*>(to), Floats(v)); }

inline Ints lane_numbers() {
  static constexpr uint8_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kNumbers);
}

// Two neighbours, each in every lane of a vector.
inline std::array<Floats, 2> load_pair(const Float16* from) {
#ifdef __F16C__
  const __m128 both = _mm_cvtph_ps(_mm_cvtsi32_si128(load_word(from)));
#else
  const Floats both = load(from, 2);
#endif
  return {splat(both[0]), splat(both[1])};
}

// A nibble for each lane, the low one of a byte first.
inline Ints load_nibbles(const uint8_t* from) {
  Ints words = Ints{} + int32_t(load_word(from));
  if (kLanes > 8) words = select(lane_numbers() < 8, words, Ints{} + int32_t(load_word(from + 4)));
  return (words >> ((lane_numbers() & 7) << 2)) & 0xf;
}

// Fetches memory that will be needed soon. The processor does not foresee that by itself when a
// kernel reads several short rows side by side. The bytes need not exist.
inline void prefetch(const void* start, int64_t offset, int bytes) {
  constexpr int kCacheLineBytes = 64;
  for (int line = 0; line < bytes; line += kCacheLineBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(start) + offset + line));
  }
}

// To the nearest integer, for |v| < 2^22: the addition pushes the fraction out of the mantissa.
inline Ints round(Floats v) { return Ints(v + 0x1.8p23f) - Ints(splat(0x1.8p23f)); }

inline Floats abs(Floats v) { return Floats(Ints(v) & 0x7fffffff); }

// Takes `b` where either is NaN.
template <typename Vector>
Vector max(Vector a, Vector b) {
  return select(a > b, a, b);
}

// NaN fails both comparisons, and so stays.
inline Floats saturate_to_float16(Floats v) {
  v = select(v > kLargestFloat16, splat(kLargestFloat16), v);
  return select(v < -kLargestFloat16, splat(-kLargestFloat16), v);
}

// e^x for x <= 88. It is exactly zero below -80, which keeps slow subnormal numbers away.
inline Floats exp(Floats x) {
  // e^x = 2^n * e^r with |r| <= ln(2) / 2. ln(2) comes in two parts; n times the first is exact.
  Ints n = round(x * 1.44269504f);
  Floats r = multiply_add(to_floats(n), splat(-0.693145751953125f), x);
  r = multiply_add(to_floats(n), splat(-1.42860682e-6f), r);
  Floats taylor = splat(1.0f / 720);
  for (float coefficient : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    taylor = multiply_add(taylor, r, splat(coefficient));
  }
  return select(x < -80.0f, Floats{}, taylor * Floats((n + 127) << 23));
}

}  // namespace exo::simd
