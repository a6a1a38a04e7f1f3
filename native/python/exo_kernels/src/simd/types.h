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

}  // namespace exo

namespace exo::simd {

// The width is the same on every processor, so that sums keep their order.
constexpr int kLanes = 8;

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

using Rows = PerLane<const std::byte*>;

constexpr int kBlockSize = 32;

// For each lane, a block of unsigned numbers: one in each byte of eight words.
using Codes = std::array<Ints, kBlockSize / 4>;

// A block of integers, each a byte times the multiplier of its half. An implementation's
// `half_of` says which bytes form a half. The limits keep a dot product within 32 bits.
struct Block {
  static constexpr int kLargestByte = 127;
  static constexpr int kLargestMultiplier = 2048;

  int8_t bytes[kBlockSize];
  alignas(4) int16_t multipliers[2];
};

using ByteTable = std::array<uint8_t, 16>;

inline uint32_t load_word(const std::byte* from) {
  uint32_t word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

}  // namespace exo::simd
