// How MLX packs affine codes at each bit width. A new width is one more struct here.
//
// A format unpacks a block of 32 codes from each of eight rows into planes of nibbles, with the
// most significant plane first. It puts the codes in whatever order is cheapest, and `slot` tells
// where each one lands, so that the activations can be laid out to match.
#pragma once

#include "simd/simd.h"

namespace exo::kernels {

constexpr int kBlockSize = 32;

using CodeRows = simd::PerLane<const uint32_t*>;

inline simd::Ints low_nibbles(simd::Ints words) { return words & 0x0f0f0f0f; }
inline simd::Ints high_nibbles(simd::Ints words) { return (words >> 4) & 0x0f0f0f0f; }

struct Affine4 {
  static constexpr int kBits = 4;

  // Of each word's eight codes, the even ones come first.
  static constexpr int slot(int code) { return code / 8 * 8 + code % 2 * 4 + code % 8 / 2; }

  static std::array<simd::Nibbles, 1> unpack(const CodeRows& rows, int block) {
    auto words = simd::load_transposed(rows, 4 * block);
    std::array<simd::Nibbles, 1> planes;
    for (int i = 0; i < 4; i++) {
      planes[0][2 * i] = low_nibbles(words[i]);
      planes[0][2 * i + 1] = high_nibbles(words[i]);
    }
    return planes;
  }
};

struct Affine8 {
  static constexpr int kBits = 8;

  static constexpr int slot(int code) { return code; }

  static std::array<simd::Nibbles, 2> unpack(const CodeRows& rows, int block) {
    std::array<simd::Nibbles, 2> planes;
    for (int half = 0; half < 2; half++) {
      auto words = simd::load_transposed(rows, 8 * block + 4 * half);
      for (int i = 0; i < 4; i++) {
        planes[0][4 * half + i] = high_nibbles(words[i]);
        planes[1][4 * half + i] = low_nibbles(words[i]);
      }
    }
    return planes;
  }
};

// Calls `function` with the format for `bits`, and reports whether there is one.
bool with_affine_format(int bits, auto function) {
  switch (bits) {
    case 4:
      function(Affine4{});
      return true;
    case 8:
      function(Affine8{});
      return true;
    default:
      return false;
  }
}

}  // namespace exo::kernels
