// The SIMD layer for x86 with AVX-512 and VNNI. portable.h says what each function does.
#pragma once

#include <immintrin.h>

#include "simd/types.h"

namespace exo::simd {

template <typename Vector>
Vector select(Ints mask, Vector yes, Vector no) {
  return mask ? yes : no;
}

inline bool any(Ints mask) { return _mm512_movepi32_mask(__m512i(mask)) != 0; }

inline Floats to_floats(Ints v) { return _mm512_cvtepi32_ps(__m512i(v)); }

template <typename Vector>
Vector in_register(Vector v) {
  asm("" : "+v"(v));
  return v;
}

inline Floats splat(float x) { return _mm512_set1_ps(x); }

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

inline Floats load(const float* from) { return _mm512_loadu_ps(from); }

inline Ints load(const uint8_t* from) { return Ints(_mm512_cvtepu8_epi32(_mm_loadu_epi8(from))); }

inline Floats load(const BFloat16* from) {
  return Floats(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_epi16(from)), 16));
}

inline Floats load(const Float16* from) { return _mm512_cvtph_ps(_mm256_loadu_epi16(from)); }

inline void store(float* to, Floats v) { _mm512_storeu_ps(to, v); }

inline void store(Float16* to, Floats v) {
  _mm256_storeu_epi16(to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

inline void store(int8_t* to, Ints v) { _mm_storeu_epi8(to, _mm512_cvtepi32_epi8(__m512i(v))); }

inline float max(Floats v) { return _mm512_reduce_max_ps(v); }

inline float sum(Floats v) { return _mm512_reduce_add_ps(v); }

inline Floats sum_each(const PerLane<Floats>& v) {
  constexpr int kEven = _MM_SHUFFLE(2, 0, 2, 0), kOdd = _MM_SHUFFLE(3, 1, 3, 1);
  auto lanes = [](Floats a, Floats b) {
    return _mm512_shuffle_ps(a, b, kEven) + _mm512_shuffle_ps(a, b, kOdd);
  };
  auto quarters = [](Floats a, Floats b) {
    return _mm512_shuffle_f32x4(a, b, kEven) + _mm512_shuffle_f32x4(a, b, kOdd);
  };
  auto four = [&](int i) { return lanes(lanes(v[i], v[i + 1]), lanes(v[i + 2], v[i + 3])); };
  return quarters(quarters(four(0), four(4)), quarters(four(8), four(12)));
}

inline Ints look_up(const ByteTable& table, Ints indices) {
  const __m512i repeated = _mm512_broadcast_i32x4(_mm_loadu_epi8(table.data()));
  return Ints(_mm512_shuffle_epi8(repeated, __m512i(indices)));
}

constexpr int kTileRows = 8;

template <int Largest, int Rows>
class Dot {
 public:
  static constexpr int kRows = 1;
  static constexpr int kZero = 0;

  void add(Ints first, Ints second, const int8_t* const* rows, int64_t at) {
    // With intrinsics, GCC copies the sums to another register and back at every step.
    asm("vpdpbusd %2, %1, %0\n\tvpdpbusd %4, %3, %0"
        : "+&v"(sums_)
        : "v"(first), "v"(_mm512_set1_epi32(load_word(*rows + at))), "v"(second),
          "v"(_mm512_set1_epi32(load_word(*rows + at + 4))));
  }

  Ints total(int) const { return sums_; }

 private:
  Ints sums_{};
};

#ifdef __AVX512BF16__
// Two bfloat16 numbers in each lane. A load reads those that are available, and zeros after them.
struct Pairs {
  __m512bh lanes;

  static Pairs load(const BFloat16* from, int available) {
    return {__m512bh(_mm512_maskz_loadu_epi16(mask(available), from))};
  }

  static Pairs load(const float* from, int available) {
    const __mmask32 wanted = mask(available);
    return {_mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(wanted >> kLanes, from + kLanes),
                                _mm512_maskz_loadu_ps(wanted, from))};
  }

  static __mmask32 mask(int available) { return (uint64_t{1} << available) - 1; }
};

inline Floats multiply_add(Pairs a, Pairs b, Floats c) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a.lanes), "v"(b.lanes));
  return c;
}
#endif

}  // namespace exo::simd
