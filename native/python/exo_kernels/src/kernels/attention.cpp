// Attention over keys and values where they lie in the cache, widened as they are read.
//
// A query looks only at the span from its first to its last visible key, and its sums start at
// that span. Padding on either side therefore changes no bit of its result.

#include <cmath>
#include <limits>
#include <memory>
#include <span>

#include "kernels/kernels.h"
#include "pool.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

// Queries that share a KV head take turns on one run of keys while it is in the nearest cache.
constexpr int kTileQueries = 16;
constexpr int kRunKeys = 64;
constexpr int kPrefetchKeys = 64;

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

struct Span {
  int begin;
  int end;

  bool empty() const { return begin >= end; }
  Span within_run(int run) const { return {std::max(begin, run), std::min(end, run + kRunKeys)}; }
};

// The keys or the values of one KV head.
template <typename T>
struct Head {
  const T* data;
  int64_t stride;
  int width;

  Head(const Tensor& cache, int sequence, int kv_head)
      : data(cache.at<T>(sequence, kv_head)), stride(cache.strides[2]), width(cache.width()) {}

  const T* operator[](int key) const { return data + key * stride; }

  void prefetch_after(int key, int d, int elements) const {
    simd::prefetch((*this)[key] + d, kPrefetchKeys * stride * sizeof(T), elements * sizeof(T));
  }
};

struct Query {
  const float* vector;
  const bool* allowed = nullptr;  // The query's row of a boolean mask,
  const float* added = nullptr;   // or of an additive one.
  float sink = kMinusInfinity;    // The score of one more key, whose value is zero.
  Span visible;
  float* weights;  // By key: first the scores, then their exponentials. Has a vector to spare.
  float total;     // Of the weights.
  float* out;

  bool hides(int key) const {
    return allowed ? !allowed[key] : added && added[key] <= std::numeric_limits<float>::lowest();
  }
};

Query find_query(const AttentionInputs& in, int sequence, int head, int position) {
  int keys = in.keys.shape[2];
  Query query;
  query.vector = in.queries.at<float>(sequence, head, position);
  if (in.mask && in.mask->type == Type::kBool) {
    query.allowed = in.mask->at<bool>(sequence, head, position);
  } else if (in.mask) {
    query.added = in.mask->at<float>(sequence, head, position);
  }
  if (in.sinks) query.sink = *in.sinks->at<float>(head);
  Span& span = query.visible;
  span = {0, in.causal ? keys - in.queries.shape[2] + position + 1 : keys};
  while (!span.empty() && query.hides(span.begin)) span.begin++;
  while (!span.empty() && query.hides(span.end - 1)) span.end--;
  return query;
}

// The shortest span with every key that one of `queries` sees.
Span seen_by(std::span<const Query> queries) {
  Span seen = {std::numeric_limits<int>::max(), 0};
  for (const Query& query : queries) {
    if (query.visible.empty()) continue;
    seen = {std::min(seen.begin, query.visible.begin), std::max(seen.end, query.visible.end)};
  }
  return seen;
}

// A team of queries shares each load of a key or a value. Whatever its size, it keeps eight sums
// in registers, and each sum takes the same terms in the same order.
template <size_t Size>
using Team = std::span<const Query, Size>;

// Calls `function` with each team of the tile and its part of a run of keys, run by run.
void for_each_run(std::span<const Query> tile, auto function) {
  const Span seen = seen_by(tile);
  for (int run = seen.begin; run < seen.end; run += kRunKeys) {
    std::span<const Query> rest = tile;
    auto take = [&](auto team) {
      if (Span span = seen_by(team).within_run(run); !span.empty()) function(team, span);
      rest = rest.subspan(team.size());
    };
    while (rest.size() >= 4) take(rest.first<4>());
    if (rest.size() >= 2) take(rest.first<2>());
    if (rest.size() == 1) take(rest.first<1>());
  }
}

template <size_t Size, typename T>
[[gnu::noinline]] void score(Team<Size> team, const Head<T> keys, Span span, float scale) {
  constexpr int kKeys = kLanes / Size;
  for (int key = span.begin; key < span.end; key += kKeys) {
    keys.prefetch_after(key, 0, kKeys * keys.width);
    const T* rows[kKeys];
    for (int k = 0; k < kKeys; k++) rows[k] = keys[std::min(key + k, span.end - 1)];
    simd::PerLane<Floats> products;
    for (Floats& product : products) product = Floats{};
    int d = 0;
    do {
      Floats vectors[Size];
      for (size_t q = 0; q < Size; q++)
        vectors[q] = simd::in_register(simd::load(team[q].vector + d));
      for (int k = 0; k < kKeys; k++) {
        Floats part = simd::load(rows[k] + d);
        for (size_t q = 0; q < Size; q++) {
          products[q * kKeys + k] = simd::multiply_add(vectors[q], part, products[q * kKeys + k]);
        }
      }
    } while ((d += kLanes) < keys.width);
    float scores[kLanes];
    simd::store(scores, simd::sum_each(products) * scale);
    for (size_t q = 0; q < Size; q++) {
      std::memcpy(team[q].weights + key, scores + q * kKeys, kKeys * sizeof(float));
    }
  }
}

void apply_mask(const Query& query) {
  auto [begin, end] = query.visible;
  float* scores = query.weights;
  if (const auto* allowed = reinterpret_cast<const uint8_t*>(query.allowed)) {
    for (int key = begin; key < end; key++) scores[key] += allowed[key] ? 0.0f : kMinusInfinity;
  } else if (const float* added = query.added) {
    for (int key = begin; key < end; key++) scores[key] += added[key];
  }
}

// A softmax without its division: returns the divisor. Overwrites one vector past the scores.
float exponentiate(float* scores, int count, float sink) {
  simd::store(scores + count, simd::splat(kMinusInfinity));
  Floats peaks = simd::splat(sink);
  for (int i = 0; i < count; i += kLanes) peaks = simd::max(peaks, simd::load(scores + i));
  float peak = simd::max(peaks);

  Floats total{};
  for (int i = 0; i < count; i += kLanes) {
    Floats weights = simd::exp_nonpositive(simd::load(scores + i) - peak);
    simd::store(scores + i, weights);
    total += weights;
  }
  return simd::sum(total) + std::exp(sink - peak);
}

// Turns the scores of each query into weights, which are zero where only its neighbours look.
void weigh(std::span<Query> tile, int length) {
  for (Query& query : tile) {
    Span& span = query.visible;
    if (span.empty()) {
      // The row is padding, and has to stay finite. As in MLX, all keys get the lowest score.
      span = {0, length};
      std::fill_n(query.weights, length, std::numeric_limits<float>::lowest());
    } else {
      apply_mask(query);
    }
    query.total = exponentiate(query.weights + span.begin, span.end - span.begin, query.sink);
  }
  const Span seen = seen_by(tile);
  for (const Query& query : tile) {
    std::fill(query.weights + seen.begin, query.weights + query.visible.begin, 0.0f);
    std::fill(query.weights + query.visible.end, query.weights + seen.end, 0.0f);
  }
}

// Adds the weighted values to `Vectors` vectors of each output, from element `d` on.
template <int Vectors, size_t Size, typename T>
void blend_part(Team<Size> team, const Head<T> values, Span span, int d) {
  Floats sums[Size][Vectors];
  for (size_t q = 0; q < Size; q++) {
    for (int i = 0; i < Vectors; i++) sums[q][i] = simd::load(team[q].out + d + i * kLanes);
  }
  for (int key = span.begin; key < span.end; key++) {
    values.prefetch_after(key, d, Vectors * kLanes);
    for (int i = 0; i < Vectors; i++) {
      Floats part = simd::load(values[key] + d + i * kLanes);
      for (size_t q = 0; q < Size; q++) {
        sums[q][i] = simd::multiply_add(simd::splat(team[q].weights[key]), part, sums[q][i]);
      }
    }
  }
  for (size_t q = 0; q < Size; q++) {
    for (int i = 0; i < Vectors; i++) simd::store(team[q].out + d + i * kLanes, sums[q][i]);
  }
}

template <size_t Size, typename T>
[[gnu::noinline]] void blend(Team<Size> team, const Head<T>& values, Span span) {
  constexpr int kVectors = kLanes / Size;
  int d = 0;
  for (; d + kVectors * kLanes <= values.width; d += kVectors * kLanes) {
    blend_part<kVectors>(team, values, span, d);
  }
  for (; d < values.width; d += kLanes) blend_part<1>(team, values, span, d);
}

template <typename T>
void attend(std::span<Query> tile, const AttentionInputs& in, int sequence, int kv_head) {
  const Head<T> keys(in.keys, sequence, kv_head), values(in.values, sequence, kv_head);
  for_each_run(tile, [&](auto team, Span span) { score(team, keys, span, in.scale); });
  weigh(tile, in.keys.shape[2]);
  for (const Query& query : tile) std::fill_n(query.out, values.width, 0.0f);
  for_each_run(tile, [&](auto team, Span span) { blend(team, values, span); });
  for (const Query& query : tile) {
    for (int d = 0; d < values.width; d += kLanes) {
      simd::store(query.out + d, simd::load(query.out + d) / query.total);
    }
  }
}

}  // namespace

void attention(const AttentionInputs& in, const Tensor& out) {
  const int kv_heads = in.keys.shape[1];
  const int length = in.keys.shape[2];
  const int group = in.queries.shape[1] / kv_heads;
  const int queries = group * in.queries.shape[2];  // For each KV head.
  const int tile_queries = std::min(queries, kTileQueries);
  const int tiles = divide_up(queries, kTileQueries);
  const int64_t count = int64_t{in.queries.shape[0]} * kv_heads * tiles;
  const int64_t cost = int64_t{4} * tile_queries * length * in.keys.width();

  parallel_for(count, cost, [&](int64_t begin, int64_t end) {
    const int64_t weights_per_query = length + kLanes;
    const std::unique_ptr<float[]> weights(new float[tile_queries * weights_per_query]);
    Query storage[kTileQueries];
    for (int64_t index = begin; index < end; index++) {
      int sequence = index / tiles / kv_heads;
      int kv_head = index / tiles % kv_heads;
      int first = index % tiles * kTileQueries;
      std::span<Query> tile(storage, std::min(kTileQueries, queries - first));
      for (int i = 0; i < std::ssize(tile); i++) {
        int head = kv_head * group + (first + i) % group;
        int position = (first + i) / group;
        tile[i] = find_query(in, sequence, head, position);
        tile[i].weights = &weights[i * weights_per_query];
        tile[i].out = out.at<float>(sequence, position, head);
      }
      with_float_type(in.keys.type, [&]<typename T>(T) { attend<T>(tile, in, sequence, kv_head); });
    }
  });
}

}  // namespace exo::kernels
