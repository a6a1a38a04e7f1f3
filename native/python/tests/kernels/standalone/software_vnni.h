// Lets the VNNI builds run on a processor without VNNI, which QEMU does not emulate. Their one
// instruction becomes a loop, so this checks all of their code but that instruction.
#pragma once

#include <immintrin.h>

#include <array>
#include <bit>
#include <cstdint>

inline __m256i software_dpbusd(__m256i sums, __m256i unsigned_bytes, __m256i signed_bytes) {
  auto lanes = std::bit_cast<std::array<int32_t, 8>>(sums);
  const auto a = std::bit_cast<std::array<uint8_t, 32>>(unsigned_bytes);
  const auto b = std::bit_cast<std::array<int8_t, 32>>(signed_bytes);
  for (int i = 0; i < 32; i++) lanes[i / 4] += a[i] * b[i];
  return std::bit_cast<__m256i>(lanes);
}

#define __AVXVNNI__ 1
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 software_dpbusd
