// The SIMD layer for x86 with AVX2, FMA and F16C. portable.h says what each function does.
#pragma once

#include <immintrin.h>

#include "simd/types.h"

namespace exo::simd {

inline __m128i load_16_bytes(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

// Transposes the 4x4 matrix in each half of the vectors.
inline std::array<Floats, 4> transpose_halves(Floats a, Floats b, Floats c, Floats d) {
  __m256i ab_low = _mm256_unpacklo_epi32(__m256i(a), __m256i(b));
  __m256i ab_high = _mm256_unpackhi_epi32(__m256i(a), __m256i(b));
  __m256i cd_low = _mm256_unpacklo_epi32(__m256i(c), __m256i(d));
  __m256i cd_high = _mm256_unpackhi_epi32(__m256i(c), __m256i(d));
  return {Floats(_mm256_unpacklo_epi64(ab_low, cd_low)),
          Floats(_mm256_unpackhi_epi64(ab_low, cd_low)),
          Floats(_mm256_unpacklo_epi64(ab_high, cd_high)),
          Floats(_mm256_unpackhi_epi64(ab_high, cd_high))};
}

inline Floats low_halves(Floats a, Floats b) { return _mm256_permute2f128_ps(a, b, 0x20); }
inline Floats high_halves(Floats a, Floats b) { return _mm256_permute2f128_ps(a, b, 0x31); }

inline Floats splat(float x) { return _mm256_set1_ps(x); }

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

inline Floats load(const float* from) { return _mm256_loadu_ps(from); }

inline Floats load(const BFloat16* from) {
  return Floats(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(from)), 16));
}

inline Floats load(const Float16* from) { return _mm256_cvtph_ps(load_16_bytes(from)); }

inline void store(Float16* to, Floats v) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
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

inline PerLane<Floats> transpose(const PerLane<Floats>& rows) {
  auto top = transpose_halves(rows[0], rows[1], rows[2], rows[3]);
  auto bottom = transpose_halves(rows[4], rows[5], rows[6], rows[7]);
  PerLane<Floats> columns;
  for (int i = 0; i < 4; i++) {
    columns[i] = low_halves(top[i], bottom[i]);
    columns[i + 4] = high_halves(top[i], bottom[i]);
  }
  return columns;
}

inline std::array<Ints, 4> load_transposed(const PerLane<const uint32_t*>& rows, int offset) {
  auto pair = [&](int i) {
    return Floats(
        _mm256_set_m128i(load_16_bytes(rows[i + 4] + offset), load_16_bytes(rows[i] + offset)));
  };
  auto words = transpose_halves(pair(0), pair(1), pair(2), pair(3));
  return {Ints(words[0]), Ints(words[1]), Ints(words[2]), Ints(words[3])};
}

inline Ints dot(const Nibbles& nibbles, const int8_t* bytes) {
  // Each 16-bit sum takes 16 products of at most 15 * 127, so it cannot overflow.
  __m256i sums = _mm256_setzero_si256();
  for (int word = 0; word < 8; word++) {
    // The float broadcast is a plain load, where the integer one can take an arithmetic unit.
    Floats four = _mm256_broadcast_ss(reinterpret_cast<const float*>(bytes) + word);
    __m256i products = _mm256_maddubs_epi16(__m256i(nibbles[word]), __m256i(four));
    sums = _mm256_add_epi16(sums, products);
  }
  return Ints(_mm256_madd_epi16(sums, _mm256_set1_epi16(1)));
}

}  // namespace exo::simd
