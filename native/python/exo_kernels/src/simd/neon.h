// The SIMD layer for 64-bit Arm. portable.h says what each function does.
#pragma once

#include <arm_neon.h>

#include "simd/types.h"

namespace exo::simd {

inline std::array<float32x4_t, 4> transpose_half(float32x4_t a, float32x4_t b, float32x4_t c,
                                                 float32x4_t d) {
  float32x4_t ac_low = vzip1q_f32(a, c), ac_high = vzip2q_f32(a, c);
  float32x4_t bd_low = vzip1q_f32(b, d), bd_high = vzip2q_f32(b, d);
  return {vzip1q_f32(ac_low, bd_low), vzip2q_f32(ac_low, bd_low), vzip1q_f32(ac_high, bd_high),
          vzip2q_f32(ac_high, bd_high)};
}

inline Floats in_register(Floats v) { return v; }

inline Floats splat(float x) { return x; }

inline Floats multiply_add(Floats a, Floats b, Floats c) {
  return {vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}

inline Floats load(const float* from) { return {vld1q_f32(from), vld1q_f32(from + 4)}; }

inline Ints load(const uint8_t* from) {
  int16x8_t wide = vreinterpretq_s16_u16(vmovl_u8(vld1_u8(from)));
  return {vmovl_s16(vget_low_s16(wide)), vmovl_high_s16(wide)};
}

inline Floats load(const BFloat16* from) {
  uint16x8_t bits = vld1q_u16(&from->bits);
  return {vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(bits), 16)),
          vreinterpretq_f32_u32(vshll_high_n_u16(bits, 16))};
}

inline Floats load(const Float16* from) {
  float16x8_t halves = vreinterpretq_f16_u16(vld1q_u16(&from->bits));
  return {vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
}

inline void store(float* to, Floats v) {
  vst1q_f32(to, v.low);
  vst1q_f32(to + 4, v.high);
}

inline void store(Float16* to, Floats v) {
  vst1q_u16(&to->bits, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(v.low), v.high)));
}

inline float sum(Floats v) { return vaddvq_f32(vpaddq_f32(v.low, v.high)); }

inline Floats sum_each(const PerLane<Floats>& v) {
  auto pairs = [&](int i) { return vpaddq_f32(v[i].low, v[i].high); };
  auto four = [&](int i) {
    return vpaddq_f32(vpaddq_f32(pairs(i), pairs(i + 1)), vpaddq_f32(pairs(i + 2), pairs(i + 3)));
  };
  return {four(0), four(4)};
}

inline PerLane<Floats> transpose(const PerLane<Floats>& rows) {
  auto top_left = transpose_half(rows[0].low, rows[1].low, rows[2].low, rows[3].low);
  auto top_right = transpose_half(rows[0].high, rows[1].high, rows[2].high, rows[3].high);
  auto bottom_left = transpose_half(rows[4].low, rows[5].low, rows[6].low, rows[7].low);
  auto bottom_right = transpose_half(rows[4].high, rows[5].high, rows[6].high, rows[7].high);
  PerLane<Floats> columns;
  for (int i = 0; i < 4; i++) {
    columns[i] = {top_left[i], bottom_left[i]};
    columns[i + 4] = {top_right[i], bottom_right[i]};
  }
  return columns;
}

template <int Count>
std::array<Ints, 4> load_transposed(const Rows& rows, int64_t offset) {
  auto row = [&](int i) {
    const std::byte* from = rows[i] + offset;
    if (Count == 4) return vreinterpretq_f32_u8(vld1q_u8(reinterpret_cast<const uint8_t*>(from)));
    auto word = [&](int j) { return j < Count ? load_word(from + 4 * j) : 0; };
    return vreinterpretq_f32_u32(uint32x4_t{word(0), word(1), word(2), 0});
  };
  auto top = transpose_half(row(0), row(1), row(2), row(3));
  auto bottom = transpose_half(row(4), row(5), row(6), row(7));
  std::array<Ints, 4> words;
  for (int i = 0; i < 4; i++) words[i] = Ints(Floats(top[i], bottom[i]));
  return words;
}

inline Ints look_up(const ByteTable& table, Ints indices) {
  auto half = [&](int32x4_t bytes) {
    return vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(table.data()), vreinterpretq_u8_s32(bytes)));
  };
  return {half(indices.low), half(indices.high)};
}

constexpr int half_of(int byte) { return byte / (kBlockSize / 2); }

// Adds to each lane the dot product of its four signed codes with one word of `bytes`.
template <int Word>
int32x4_t add_dot(int32x4_t sums, int8x16_t codes, int8x16_t bytes) {
#ifdef __ARM_FEATURE_DOTPROD
  return vdotq_laneq_s32(sums, codes, bytes, Word);
#else
  int8x16_t four = vreinterpretq_s8_s32(vdupq_laneq_s32(vreinterpretq_s32_s8(bytes), Word));
  int16x8_t low = vmull_s8(vget_low_s8(codes), vget_low_s8(four));
  // No byte is -128, so a pair of products fits in 16 bits.
  return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(codes, four)));
#endif
}

template <int Largest>
Ints dot(const Codes& codes, const Block& block) {
  // The instructions take signed codes, so large ones are lowered, and the sum raised to match.
  constexpr bool kLowered = Largest > 127;
  auto as_signed = [](int32x4_t words) {
    return veorq_s8(vreinterpretq_s8_s32(words), vdupq_n_s8(kLowered ? -128 : 0));
  };
  Ints total{};
  for (int half = 0; half < 2; half++) {
    const int8x16_t bytes = vld1q_s8(block.bytes + 16 * half);
    const Ints* words = &codes[4 * half];
    auto columns = [&](auto side) {
      int32x4_t sums = vdupq_n_s32(kLowered ? 128 * vaddlvq_s8(bytes) : 0);
      sums = add_dot<0>(sums, as_signed(words[0].*side), bytes);
      sums = add_dot<1>(sums, as_signed(words[1].*side), bytes);
      sums = add_dot<2>(sums, as_signed(words[2].*side), bytes);
      return add_dot<3>(sums, as_signed(words[3].*side), bytes);
    };
    total += Ints(columns(&Ints::low), columns(&Ints::high)) * block.multipliers[half];
  }
  return total;
}

}  // namespace exo::simd
