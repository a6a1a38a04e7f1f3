// How MLX packs the codes that are multiplied as integers.
//
// A format unpacks a block of 32 codes from each of eight rows, to a byte each. It puts them in
// whatever order is cheapest, and `slot` tells where each one lands, so that the activations can
// be laid out to match.
#pragma once

#include "simd/simd.h"

namespace exo::kernels {

// A row is one little-endian stream of codes, `Bits` wide. So a block is `Bits` words.
template <int Bits>
class Packed {
 public:
  static constexpr int kBits = Bits;
  static constexpr int kLargest = (1 << Bits) - 1;

  static constexpr int slot(int code) {
    return code % kPackCodes * (simd::kBlockSize / kPackCodes) + code / kPackCodes;
  }

  static simd::Codes unpack(const simd::Rows& rows, int block) {
    const Words words = load(rows, block);
    simd::Codes codes;
#pragma GCC unroll 8
    for (int i = 0; i < 8 / kPackCodes; i++) {
      simd::Ints packs = four_packs(words, 4 * kPackBits * i);
      for (int j = 0; j < kPackCodes; j++) {
        codes[j * 8 / kPackCodes + i] = (packs >> (j * Bits)) & int32_t(kLargest * 0x01010101u);
      }
    }
    return codes;
  }

 private:
  using Words = std::array<simd::Ints, Bits>;

  // A pack is as many codes as fit in a byte.
  static constexpr int kPackCodes = 8 / Bits;
  static constexpr int kPackBits = kPackCodes * Bits;

  static constexpr int32_t ones(int count) { return int32_t((uint64_t{1} << count) - 1); }

  static Words load(const simd::Rows& rows, int block) {
    Words words;
    auto first = simd::load_transposed<std::min(Bits, 4)>(rows, 4 * Bits * block);
    for (int i = 0; i < std::min(Bits, 4); i++) words[i] = first[i];
    if constexpr (Bits > 4) {
      auto last = simd::load_transposed<4>(rows, 4 * Bits * (block + 1) - 16);
      for (int i = 4; i < Bits; i++) words[i] = last[i - (Bits - 4)];
    }
    return words;
  }

  // Gives a byte to each of the four packs from bit `start` on.
  static simd::Ints four_packs(const Words& words, int start) {
    const int word = start / 32, skipped = start % 32;
    if constexpr (kPackBits == 8) return words[word];
    simd::Ints packs = words[word] >> skipped;
    if (skipped + 4 * kPackBits > 32) {
      packs = (packs & ones(32 - skipped)) | (words[word + 1] << (32 - skipped));
    }
    constexpr int32_t kPair = ones(2 * kPackBits), kEven = ones(kPackBits) * 0x00010001;
    packs = (packs & kPair) | ((packs << (16 - 2 * kPackBits)) & (kPair << 16));
    return (packs & kEven) | ((packs << (8 - kPackBits)) & (kEven << 8));
  }
};

// Every 4-bit float is a whole number of halves, so this is an affine format in disguise:
// an element is scale * (code - kZero) / 2.
struct Mxfp4 : Packed<4> {
  static constexpr int kZero = 12;
  static constexpr int kLargest = 2 * kZero;

  static simd::Codes unpack(const simd::Rows& rows, int block) {
    static constexpr simd::ByteTable kCodes = {12, 13, 14, 15, 16, 18, 20, 24,
                                               12, 11, 10, 9,  8,  6,  4,  0};
    simd::Codes codes = Packed::unpack(rows, block);
    for (simd::Ints& word : codes) word = simd::look_up(kCodes, word);
    return codes;
  }
};

}  // namespace exo::kernels
