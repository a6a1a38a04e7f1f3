// The SIMD layer for x86 with AVX2, FMA and F16C, and VNNI where the flags allow it.
// portable.h says what each function does.
#pragma once

#include <immintrin.h>

#include <algorithm>

#include "simd/types.h"

namespace exo::simd {

inline __m128i load_16_bytes(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

inline Floats low_halves(Floats a, Floats b) { return _mm256_permute2f128_ps(a, b, 0x20); }
inline Floats high_halves(Floats a, Floats b) { return _mm256_permute2f128_ps(a, b, 0x31); }

template <typename Vector>
Vector select(Ints mask, Vector yes, Vector no) {
  return mask ? yes : no;
}

inline bool any(Ints mask) { return _mm256_movemask_ps(Floats(mask)) != 0; }

inline Floats to_floats(Ints v) { return _mm256_cvtepi32_ps(__m256i(v)); }

template <typename Vector>
Vector in_register(Vector v) {
  asm("" : "+x"(v));
  return v;
}

inline Floats splat(float x) { return _mm256_set1_ps(x); }

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

inline Floats load(const float* from) { return _mm256_loadu_ps(from); }

inline Ints load(const uint8_t* from) { return Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from))); }

inline Floats load(const BFloat16* from) {
  return Floats(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(from)), 16));
}

inline Floats load(const Float16* from) { return _mm256_cvtph_ps(load_16_bytes(from)); }

inline void store(float* to, Floats v) { _mm256_storeu_ps(to, v); }

inline void store(Float16* to, Floats v) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

inline void store(int8_t* to, Ints v) {
  const __m256i shorts = _mm256_packs_epi32(__m256i(v), __m256i(v));
  const __m256i bytes = _mm256_packs_epi16(shorts, shorts);
  _mm_storeu_si64(
      to, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
}

inline float max(Floats v) {
  v = _mm256_max_ps(v, _mm256_permute_ps(v, _MM_SHUFFLE(2, 3, 0, 1)));
  v = _mm256_max_ps(v, _mm256_permute_ps(v, _MM_SHUFFLE(1, 0, 3, 2)));
  return std::max(v[0], v[4]);
}

inline float sum(Floats v) {
  v += _mm256_permute_ps(v, _MM_SHUFFLE(2, 3, 0, 1));
  v += _mm256_permute_ps(v, _MM_SHUFFLE(1, 0, 3, 2));
  return v[0] + v[4];
}

// What _mm256_hadd_ps does, in fewer cycles.
inline Floats add_pairs(Floats a, Floats b) {
  return _mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0)) +
         _mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
}

inline Floats sum_each(const PerLane<Floats>& v) {
  Floats first = add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
  Floats second = add_pairs(add_pairs(v[4], v[5]), add_pairs(v[6], v[7]));
  return low_halves(first, second) + high_halves(first, second);
}

inline Ints look_up(const ByteTable& table, Ints indices) {
  __m256i twice = _mm256_broadcastsi128_si256(load_16_bytes(table.data()));
  return Ints(_mm256_shuffle_epi8(twice, __m256i(indices)));
}

// The float broadcast is a plain load, where the integer one can take an arithmetic unit.
inline __m256i broadcast_word(const void* from) {
  return __m256i(_mm256_broadcast_ss(static_cast<const float*>(from)));
}

constexpr int kTileRows = 4;

template <int Largest, int Rows>
class Dot {
 public:
  static constexpr int kRows = 1;
  static constexpr int kZero = 0;

  void add(Ints first, Ints second, const int8_t* const* rows, int64_t at) {
    add(first, broadcast_word(*rows + at));
    add(second, broadcast_word(*rows + at + 4));
  }

  Ints total(int) const { return kNarrow ? widened(narrow_) : wide_; }

 private:
#ifdef __AVXVNNI__
  static constexpr bool kNarrow = false;

  void add(Ints codes, __m256i four) {
    wide_ = Ints(_mm256_dpbusd_avx_epi32(__m256i(wide_), __m256i(codes), four));
  }
#else
  // Whether 16 bits hold the sums of a whole block.
  static constexpr bool kNarrow = 16 * Largest * 127 <= INT16_MAX;

  void add(Ints codes, __m256i four) {
    auto pairs = [&](Ints of) { return _mm256_maddubs_epi16(__m256i(of), four); };
    // Left alone, the compiler puts off these additions, and runs out of registers.
    if constexpr (kNarrow) {
      narrow_ = in_register(_mm256_add_epi16(narrow_, pairs(codes)));
    } else if constexpr (Largest <= 128) {
      wide_ = in_register(wide_ + widened(pairs(codes)));
    } else {  // A pair of products would saturate.
      const Ints top = codes & int32_t(0x80808080);
      wide_ = in_register(wide_ + widened(pairs(top)) + widened(pairs(codes ^ top)));
    }
  }
#endif

  static Ints widened(__m256i pairs) {
    return Ints(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }

  __m256i narrow_{};
  Ints wide_{};
};

}  // namespace exo::simd
