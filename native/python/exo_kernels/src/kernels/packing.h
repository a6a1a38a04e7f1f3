// The layout in which the integer product reads a quantized matrix: from its first byte to its
// last, with a column in each lane. It takes as much memory as MLX's does.
//
//   matrix = panel...               A panel has kPanelColumns columns.
//   panel  = group...
//   group  = block... scales biases
//   block  = word...                A block has 32 codes, in `bits` words for each column.
//
// Codes are cut into planes of 8, 4, 2 or 1 bits, so that one shift and one mask turn a word into
// four neighbouring codes, a byte each.
#pragma once

#include <bit>

#include "kernels/kernels.h"
#include "simd/simd.h"

namespace exo::kernels {

constexpr int kPanelVectors = 2;
constexpr int kPanelColumns = kPanelVectors * simd::kLanes;
constexpr int kBlockCodes = 32;
constexpr int kWordBytes = 4 * kPanelColumns;  // A word of every column.

// Where one plane of a code lies in its block.
struct Field {
  int word;
  int shift;
  int width;
  int low_bit;  // Its place in the code.
};

// The planes of a code of `bits` bits are those widths that are set in `bits`.
constexpr Field field_of(int code, int bits, int width) {
  const int below = bits & -(2 * width), quad = code / 4, per_word = 8 / width;
  return {below + quad / per_word, code % 4 * 8 + quad % per_word * width, width, below};
}

constexpr int factor_bytes(Type type) {
  return type == Type::kUint8 ? 1 : type == Type::kFloat32 ? 4 : 2;
}

inline int code_bytes(const Quantization& scheme) {
  return scheme.group_size / kBlockCodes * scheme.bits * kWordBytes;
}

inline int group_bytes(const Quantization& scheme) {
  const int factors = (scheme.mxfp4() ? 1 : 2) * factor_bytes(scheme.factor_type);
  return code_bytes(scheme) + factors * kPanelColumns;
}

template <int Bits>
struct Affine {
  static constexpr int kBits = Bits;
  static constexpr int kLargest = (1 << Bits) - 1;

  // Codes 4 * quad to 4 * quad + 3, for one vector of a panel's columns.
  static simd::Ints codes(const std::byte* block, int quad, int vector) {
    simd::Ints codes{};
#pragma GCC unroll 4
    for (int width : {8, 4, 2, 1}) {
      if (!(Bits & width)) continue;
      const Field field = field_of(4 * quad, Bits, width);
      const auto words = simd::load_words(block + field.word * kWordBytes + vector * sizeof codes);
      const int down = field.shift - field.low_bit;
      const int32_t mask = ((1u << width) - 1) * 0x01010101u << field.low_bit;
      codes = codes | ((down >= 0 ? words >> down : words << -down) & mask);
    }
    return codes;
  }
};

// Every 4-bit float is a whole number of halves, so this is an affine format in disguise:
// an element is scale * (code - kZero) / 2.
struct Mxfp4 {
  static constexpr int kBits = 4;
  static constexpr int kZero = 12;
  static constexpr int kLargest = 2 * kZero;
  static constexpr simd::ByteTable kCodes = {12, 13, 14, 15, 16, 18, 20, 24,
                                             12, 11, 10, 9,  8,  6,  4,  0};

  static simd::Ints codes(const std::byte* block, int quad, int vector) {
    return simd::look_up(kCodes, Affine<4>::codes(block, quad, vector));
  }
};

// Calls `function` with a value of the format.
void with_format(const Quantization& scheme, auto function) {
  if (scheme.mxfp4()) return function(Mxfp4{});
  [&]<int... Bits>(std::integer_sequence<int, Bits...>) {
    ((scheme.bits == Bits ? function(Affine<Bits>{}) : void()), ...);
  }(std::integer_sequence<int, 1, 2, 3, 4, 5, 6, 8>{});
}

struct Factors {
  simd::Floats scale;
  simd::Floats bias;

  // For each vector of a panel's columns. `from` is just after a group's codes.
  static std::array<Factors, kPanelVectors> load(const std::byte* from, Type type) {
    auto each = [&]<typename T>(T) {
      const T* scales = reinterpret_cast<const T*>(from);
      return std::array{at(scales), at(scales + simd::kLanes)};
    };
    if (type == Type::kBFloat16) [[likely]] {
      return each(BFloat16{});
    }
    if (type == Type::kFloat16) return each(Float16{});
    return type == Type::kUint8 ? each(uint8_t{}) : each(float{});
  }

  static Factors at(const auto* scales) {
    return {simd::load(scales), simd::load(scales + kPanelColumns)};
  }

  static Factors at(const uint8_t* exponents) {
    const simd::Floats scale = simd::Floats(simd::load(exponents) << 23) * 0.5f;
    return {scale, scale * float{-Mxfp4::kZero}};
  }

  // Adds a block's share of a product to `total`. `block` points at the two floats that `round`
  // wrote, with which the activations are step * n:
  //
  //   sum(x * (scale * code + bias)) = step * scale * sum(n * code) + bias * sum(x)
  simd::Floats add(simd::Floats total, simd::Ints dot, const float* block) const {
    total = simd::multiply_add(simd::to_floats(dot), scale * block[0], total);
    return simd::multiply_add(bias, simd::splat(block[1]), total);
  }
};

}  // namespace exo::kernels
