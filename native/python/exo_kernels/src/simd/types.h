// The types that every implementation of the SIMD layer shares.
#pragma once

#include <array>
#include <cstdint>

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

// The compiler's own vector types: arithmetic, comparison, ?: and [] work lane by lane.
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

template <typename T>
using PerLane = std::array<T, kLanes>;

// For each lane, 32 numbers below 16: one in each byte of eight words.
using Nibbles = std::array<Ints, 8>;

}  // namespace exo::simd
