// The SIMD layer: the implementation that the compiler's flags select, and what is built on it.
#pragma once

#include <algorithm>
#include <cstring>

#if defined(__AVX2__)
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

inline float max(Floats v) {
  return std::max(std::max(std::max(v[0], v[1]), std::max(v[2], v[3])),
                  std::max(std::max(v[4], v[5]), std::max(v[6], v[7])));
}

// e^x for x <= 0. It is exactly zero below -80, which keeps slow subnormal numbers away.
inline Floats exp_nonpositive(Floats x) {
  // e^x = 2^n * e^r with |r| <= ln(2) / 2. ln(2) comes in two parts; n times the first is exact.
  Ints n = round(x * 1.44269504f);
  Floats r = (x - to_floats(n) * 0.693145751953125f) - to_floats(n) * 1.42860682e-6f;
  Floats taylor = splat(1.0f / 720);
  for (float coefficient : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    taylor = multiply_add(taylor, r, splat(coefficient));
  }
  return select(x < -80.0f, Floats{}, taylor * Floats((n + 127) << 23));
}

}  // namespace exo::simd
