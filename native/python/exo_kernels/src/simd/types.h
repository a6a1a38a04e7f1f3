// The types that every implementation of the SIMD layer shares.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "simd/register_pair.h"

namespace exo {

struct BFloat16 {
  uint16_t bits;
};

struct Float16 {
  uint16_t bits;
};

constexpr float kLargestFloat16 = 65504;

}  // namespace exo

namespace exo::simd {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#else
constexpr int kLanes = 8;
#endif

// Arithmetic and comparison work lane by lane. A cast between the two types keeps the bits.
#ifdef __AVX2__
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
#else
using Floats = RegisterPair<float>;
using Ints = RegisterPair<int32_t>;
#endif

template <typename T>
using PerLane = std::array<T, kLanes>;

using ByteTable = std::array<uint8_t, 16>;

inline uint32_t load_word(const void* from) {
  uint32_t word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

}  // namespace exo::simd
