// The SIMD layer for 64-bit Arm. portable.h says what each function does.
#pragma once

#include <arm_neon.h>

#include "simd/types.h"

namespace exo::simd {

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

inline void store(int8_t* to, Ints v) {
  vst1_s8(to, vmovn_s16(vmovn_high_s32(vmovn_s32(v.low), v.high)));
}

inline float max(Floats v) { return vmaxvq_f32(vmaxq_f32(v.low, v.high)); }

inline float sum(Floats v) { return vaddvq_f32(vpaddq_f32(v.low, v.high)); }

inline Floats sum_each(const PerLane<Floats>& v) {
  auto pairs = [&](int i) { return vpaddq_f32(v[i].low, v[i].high); };
  auto four = [&](int i) {
    return vpaddq_f32(vpaddq_f32(pairs(i), pairs(i + 1)), vpaddq_f32(pairs(i + 2), pairs(i + 3)));
  };
  return {four(0), four(4)};
}

inline Ints look_up(const ByteTable& table, Ints indices) {
  auto half = [&](int32x4_t bytes) {
    return vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(table.data()), vreinterpretq_u8_s32(bytes)));
  };
  return {half(indices.low), half(indices.high)};
}

constexpr int kTileRows = 4;

// The instructions take signed codes, so large ones are lowered.
template <int Largest>
struct SignedCodes {
  static constexpr int kZero = Largest > 127 ? 128 : 0;

  static int8x16_t lowered(int32x4_t words) {
    const int8x16_t codes = vreinterpretq_s8_s32(words);
    return kZero ? veorq_s8(codes, vdupq_n_s8(-128)) : codes;
  }
};

template <int Largest, int Rows>
class Dot : public SignedCodes<Largest> {
 public:
  static constexpr int kRows = 1;

  void add(Ints first, Ints second, const int8_t* const* rows, int64_t at) {
    const int8x8_t eight = vld1_s8(*rows + at);
    sums_.low = add<1>(add<0>(sums_.low, first.low, eight), second.low, eight);
    sums_.high = add<1>(add<0>(sums_.high, first.high, eight), second.high, eight);
  }

  Ints total(int) const { return sums_; }

 private:
  template <int Word>
  static int32x4_t add(int32x4_t sums, int32x4_t words, int8x8_t eight) {
    const int8x16_t codes = Dot::lowered(words);
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_lane_s32(sums, codes, eight, Word);
#else
    int8x16_t four = vreinterpretq_s8_s32(vdupq_lane_s32(vreinterpret_s32_s8(eight), Word));
    int16x8_t low = vmull_s8(vget_low_s8(codes), vget_low_s8(four));
    // No activation is -128, so a pair of products fits in 16 bits.
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(codes, four)));
#endif
  }

  Ints sums_{};
};

#ifdef __ARM_FEATURE_MATMUL_INT8
// One instruction multiplies two rows by two columns, eight deep.
template <int Largest, int Rows>
  requires(Rows % 2 == 0)
class Dot<Largest, Rows> : public SignedCodes<Largest> {
 public:
  static constexpr int kRows = 2;

  void add(Ints first, Ints second, const int8_t* const* rows, int64_t at) {
    const int8x16_t both = vcombine_s8(vld1_s8(rows[0] + at), vld1_s8(rows[1] + at));
    const int32x4_t columns[] = {
        vzip1q_s32(first.low, second.low), vzip2q_s32(first.low, second.low),
        vzip1q_s32(first.high, second.high), vzip2q_s32(first.high, second.high)};
    for (int i = 0; i < 4; i++)
      squares_[i] = vmmlaq_s32(squares_[i], both, Dot::lowered(columns[i]));
  }

  Ints total(int row) const {
    auto half = [&](int i) { return row ? vget_high_s32(squares_[i]) : vget_low_s32(squares_[i]); };
    return {vcombine_s32(half(0), half(1)), vcombine_s32(half(2), half(3))};
  }

 private:
  int32x4_t squares_[4]{};
};
#endif

}  // namespace exo::simd
