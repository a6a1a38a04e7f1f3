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

template <int Count>
std::array<Ints, 4> load_transposed(const Rows& rows, int64_t offset) {
  auto row = [&](int i) {
    const std::byte* from = rows[i] + offset;
    if (Count == 1) return _mm_cvtsi32_si128(load_word(from));
    if (Count == 2) return _mm_loadu_si64(from);
    if (Count == 3) return _mm_insert_epi32(_mm_loadu_si64(from), load_word(from + 8), 2);
    return load_16_bytes(from);
  };
  auto pair = [&](int i) { return Floats(_mm256_set_m128i(row(i + 4), row(i))); };
  auto words = transpose_halves(pair(0), pair(1), pair(2), pair(3));
  return {Ints(words[0]), Ints(words[1]), Ints(words[2]), Ints(words[3])};
}

inline Ints look_up(const ByteTable& table, Ints indices) {
  __m256i twice = _mm256_broadcastsi128_si256(load_16_bytes(table.data()));
  return Ints(_mm256_shuffle_epi8(twice, __m256i(indices)));
}

// The float broadcast is a plain load, where the integer one can take an arithmetic unit.
inline __m256i broadcast_word(const void* from) {
  return __m256i(_mm256_broadcast_ss(static_cast<const float*>(from)));
}

#if defined(__AVXVNNI__) || (defined(__AVX512VNNI__) && defined(__AVX512VL__))

constexpr int half_of(int byte) { return byte / (kBlockSize / 2); }

template <int Largest>
Ints dot(const Codes& codes, const Block& block) {
  __m256i halves[2]{};
  for (int word = 0; word < 8; word++) {
    __m256i& sums = halves[half_of(4 * word)];
    __m256i four = broadcast_word(block.bytes + 4 * word);
#ifdef __AVXVNNI__
    sums = _mm256_dpbusd_avx_epi32(sums, __m256i(codes[word]), four);
#else
    sums = _mm256_dpbusd_epi32(sums, __m256i(codes[word]), four);
#endif
  }
  if constexpr (kBlockSize / 2 * Largest * Block::kLargestByte <= INT16_MAX) {
    __m256i both = _mm256_blend_epi16(halves[0], _mm256_bslli_epi128(halves[1], 2), 0xaa);
    return Ints(_mm256_madd_epi16(both, broadcast_word(block.multipliers)));
  }
  return Ints(halves[0]) * int{block.multipliers[0]} + Ints(halves[1]) * int{block.multipliers[1]};
}

#else

// A lane has two 16-bit sums, and the instruction that joins them multiplies them at no cost.
constexpr int half_of(int byte) { return byte % 4 / 2; }

template <int Largest>
Ints dot(const Codes& codes, const Block& block) {
  // How many words' products a 16-bit sum can take.
  constexpr int kRun = std::min(8, INT16_MAX / (2 * Largest * Block::kLargestByte));
  if constexpr (kRun == 0) {
    Codes low, high;
    for (int word = 0; word < 8; word++) {
      low[word] = codes[word] & 0x0f0f0f0f;
      high[word] = (codes[word] >> 4) & 0x0f0f0f0f;
    }
    return dot<15>(low, block) + (dot<15>(high, block) << 4);
  } else {
    Ints total{};
    __m256i sums{};
    for (int word = 0; word < 8; word++) {
      __m256i four = broadcast_word(block.bytes + 4 * word);
      // Left alone, the compiler puts off these additions, and runs out of registers.
      sums = in_register(_mm256_add_epi16(sums, _mm256_maddubs_epi16(__m256i(codes[word]), four)));
      if ((word + 1) % kRun == 0 || word == 7) {
        total += Ints(_mm256_madd_epi16(sums, broadcast_word(block.multipliers)));
        sums = __m256i{};
      }
    }
    return total;
  }
}

// A shortcut that only this implementation has: what `dot` gives for each of two blocks, where the
// rows hold nibbles from byte `offset` on. A block's bytes are for the low nibbles, then for the
// high ones. It transposes sums instead of codes, which is less work if codes are used only once.
#define EXO_HAS_DOT_NIBBLES
inline std::array<Ints, 2> dot_nibbles(const Rows& rows, int64_t offset, const Block* blocks) {
  auto both = [&](int start) {
    return _mm256_set_m128i(load_16_bytes(blocks[1].bytes + start),
                            load_16_bytes(blocks[0].bytes + start));
  };
  const __m256i for_low = both(0), for_high = both(16);
  auto one = [&](int row) {
    Ints codes = Ints(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(rows[row] + offset)));
    return _mm256_add_epi16(_mm256_maddubs_epi16(__m256i(codes & 0x0f0f0f0f), for_low),
                            _mm256_maddubs_epi16(__m256i((codes >> 4) & 0x0f0f0f0f), for_high));
  };
  auto two = [&](int row) {
    __m256i a = one(row), b = one(row + 1);
    return _mm256_add_epi16(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
  };
  auto four = [&](int row) {
    __m256i a = two(row), b = two(row + 2);
    return Floats(_mm256_add_epi16(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)));
  };
  auto multiplied = [](Floats sums, const Block& block) {
    return Ints(_mm256_madd_epi16(__m256i(sums), broadcast_word(block.multipliers)));
  };
  const Floats top = four(0), bottom = four(4);
  return {multiplied(low_halves(top, bottom), blocks[0]),
          multiplied(high_halves(top, bottom), blocks[1])};
}

#endif

}  // namespace exo::simd
