#include "kernels/attention_chunk.h"

#include <bit>
#include <cmath>

#include "kernels/kv_rows.h"
#include "simd/simd.h"

namespace exo::kernels::attending {
namespace {

using simd::Floats;
using simd::kLanes;

// The queries take turns on one run of keys while it is in the nearest cache.
constexpr int kRunKeys = 64;
constexpr int kPrefetchKeys = 32;

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

// First scores, and then their exponentials.
using Scores = float[kChunkKeys];

// Keys or values. Their count and their width are whole vectors.
template <typename T>
struct Run {
  const T* data;
  int64_t stride;
  int count;
  int width;
};

// Rows beyond the cache's ends are zeros.
Run<float> widen(const Heads& heads, int head, int width, Span span) {
  thread_local std::vector<Floats> scratch;
  const int stride = padded(width);
  scratch.resize(std::max<size_t>(scratch.size(), kRunKeys * stride / kLanes));
  float* const start = reinterpret_cast<float*>(scratch.data());
  float* to = start;
  const int bits = kv_bits(heads.row_bytes, width);
  for (int key = span.begin; key < span.end; key++, to += stride) {
    if (key < 0 || key >= heads.length) {
      for (int i = 0; i < stride; i += kLanes) simd::store(to + i, Floats{});
      continue;
    }
    const std::byte* row = heads.row(head, key);
    simd::prefetch(row, kRunKeys * heads.row_stride, heads.row_bytes);
    if (heads.type == Type::kUint32) {
      read_kv_row(row, width, bits, [&](int i, Floats v) { simd::store(to + i, v); });
      continue;
    }
    with_float_type(heads.type, [&]<typename T>(T) {
      for (int i = 0; i < width; i += kLanes) {
        simd::store(to + i, simd::load(reinterpret_cast<const T*>(row) + i, width - i));
      }
    });
  }
  return {start, stride, span.end - span.begin, stride};
}

// Calls `function` with each run of the span and its first key. Float16 is read where it lies.
void for_each_run(const Heads& heads, int head, int width, Span span, auto function) {
  const bool direct = heads.type == Type::kFloat16 && width % kLanes == 0;
  for (int key = span.begin, count; key < span.end; key += count) {
    count = std::min(kRunKeys, span.end - key);
    const int held = key < 0 ? 0 : std::min(count, (heads.length - key) / kLanes * kLanes);
    if (direct && held > 0) {
      const auto* data = reinterpret_cast<const Float16*>(heads.row(head, key));
      function(Run<Float16>{data, heads.row_stride / 2, count = held, width}, key);
    } else {
      if (direct) count = kLanes;
      function(widen(heads, head, width, {key, key + count}), key);
    }
  }
}

// A team of queries shares each load of a key or a value. Whatever its size, each sum takes the
// same terms in the same order. Calls `function` with each team's size and its first query.
void for_each_team(int queries, auto function) {
  int first = 0;
  for (; first + 4 <= queries; first += 4) function(std::integral_constant<int, 4>{}, first);
  if (queries - first == 3) return function(std::integral_constant<int, 3>{}, first);
  if (queries - first == 2) return function(std::integral_constant<int, 2>{}, first);
  if (queries - first == 1) return function(std::integral_constant<int, 1>{}, first);
}

template <typename T>
void prefetch_after(const Run<T>& run, const T* row) {
  if constexpr (std::is_same_v<T, Float16>) {
    __builtin_prefetch(row + kPrefetchKeys * run.stride);
  }
}

template <int Size, typename T>
[[gnu::noinline]] void score(const float* queries, const Run<T> keys, Scores* scores, int place) {
  constexpr int kKeys = kLanes / std::bit_ceil(unsigned{Size});
  for (int key = 0; key < keys.count; key += kKeys) {
    simd::PerLane<Floats> products{};
    int d = 0;
    do {
      Floats vectors[Size];
#pragma GCC unroll 4
      for (int q = 0; q < Size; q++) {
        vectors[q] = simd::in_register(simd::load(queries + q * keys.width + d));
      }
      const T* row = keys.data + key * keys.stride + d;
#pragma GCC unroll 16
      for (int k = 0; k < kKeys; k++, row += keys.stride) {
        prefetch_after(keys, row);
        const Floats part = simd::in_register(simd::load(row));
#pragma GCC unroll 4
        for (int q = 0; q < Size; q++) {
          products[q * kKeys + k] = simd::multiply_add(vectors[q], part, products[q * kKeys + k]);
        }
      }
    } while ((d += kLanes) < keys.width);
    float sums[kLanes];
    simd::store(sums, simd::sum_each(products));
#pragma GCC unroll 4
    for (int q = 0; q < Size; q++) {
      std::memcpy(scores[q] + place + key, sums + q * kKeys, kKeys * sizeof(float));
    }
  }
}

// Turns the scores of `span` into weights, which are zero where the query does not look. `scores`
// is indexed by key.
Weighing weigh(const Query& query, Span span, float* scores) {
  const int begin = std::clamp(query.visible.begin, span.begin, span.end);
  const int end = std::clamp(query.visible.end, begin, span.end);
  std::fill(scores + span.begin, scores + begin, kMinusInfinity);
  std::fill(scores + end, scores + span.end, kMinusInfinity);
  if (query.blind) {
    std::fill(scores + begin, scores + end, kLowest);
  } else if (const uint8_t* allowed = query.allowed) {
    for (int key = begin; key < end; key++) scores[key] += allowed[key] ? 0.0f : kMinusInfinity;
  } else if (const float* added = query.added) {
    for (int key = begin; key < end; key++) scores[key] += added[key];
  }

  Floats peaks = simd::splat(kLowest), totals{};
  for (int key = span.begin; key < span.end; key += kLanes) {
    peaks = simd::max(simd::load(scores + key), peaks);
  }
  const float peak = simd::max(peaks);
  for (int key = span.begin; key < span.end; key += kLanes) {
    const Floats weights = simd::exp(simd::load(scores + key) - peak);
    simd::store(scores + key, weights);
    totals += weights;
  }
  return {peak, simd::sum(totals)};
}

// Adds the weighted values to `Vectors` vectors of each sum at a time, and then to fewer.
template <int Size, typename T,
          int Vectors = std::min<int>(8, kLanes / std::bit_ceil(unsigned{Size}))>
[[gnu::noinline]] void blend(const Scores* weights, int place, const Run<T> values, float* out,
                             int d = 0) {
  for (; d + Vectors * kLanes <= values.width; d += Vectors * kLanes) {
    Floats sums[Size][Vectors];
#pragma GCC unroll 16
    for (int i = 0; i < Size * Vectors; i++) {
      sums[i / Vectors][i % Vectors] =
          simd::load(out + i / Vectors * values.width + d + i % Vectors * kLanes);
    }
    const T* row = values.data + d;
    for (int key = place; key < place + values.count; key++, row += values.stride) {
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; i++) {
        if (i * kLanes * sizeof(T) % 64 == 0) prefetch_after(values, row + i * kLanes);
        const Floats part = simd::in_register(simd::load(row + i * kLanes));
#pragma GCC unroll 4
        for (int q = 0; q < Size; q++) {
          sums[q][i] = simd::multiply_add(simd::splat(weights[q][key]), part, sums[q][i]);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < Size * Vectors; i++) {
      simd::store(out + i / Vectors * values.width + d + i % Vectors * kLanes,
                  sums[i / Vectors][i % Vectors]);
    }
  }
  if constexpr (Vectors > 1) {
    if (d < values.width) blend<Size, T, Vectors / 2>(weights, place, values, out, d);
  }
}

// The whole vectors of the chunk that hold every key that one of the queries sees.
Span seen_by(std::span<const Query> queries, int first) {
  int begin = kChunkKeys, end = 0;
  for (const Query& query : queries) {
    begin = std::min(begin, std::max(query.visible.begin - first, 0));
    end = std::max(end, std::min(query.visible.end - first, kChunkKeys));
  }
  return {first + begin / kLanes * kLanes, first + padded(end)};
}

}  // namespace

int padded(int width) { return divide_up(width, kLanes) * kLanes; }

void attend_chunk(const Tile& tile, int first, Weighing* weighings, float* sums) {
  const int queries = tile.queries.size();
  const Span span = seen_by(tile.queries, first);
  std::fill_n(sums, queries * padded(tile.value_width), 0.0f);
  if (span.empty()) return std::fill(weighings, weighings + queries, Weighing{kLowest, 0});

  alignas(64) Scores scores[kTileQueries];
  for_each_run(tile.keys, tile.head, tile.key_width, span, [&](auto keys, int key) {
    for_each_team(queries, [&](auto size, int q) {
      score<size>(tile.vectors + q * keys.width, keys, scores + q, key - first);
    });
  });
  const Heads& values = tile.values;
  simd::prefetch(values.row(tile.head, span.begin), 0, kPrefetchKeys * values.row_bytes);
  for (int q = 0; q < queries; q++) weighings[q] = weigh(tile.queries[q], span, scores[q] - first);
  for_each_run(values, tile.head, tile.value_width, span, [&](auto run, int key) {
    for_each_team(queries, [&](auto size, int q) {
      blend<size>(scores + q, key - first, run, sums + q * run.width);
    });
  });
}

}  // namespace exo::kernels::attending
