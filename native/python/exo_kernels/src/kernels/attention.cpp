// Attention over keys and values where they lie in the cache.
//
// A query looks only at the span from its first to its last visible key, and its sums start at
// that span. Padding on either side therefore changes no bit of its result.

#include <limits>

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

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

struct Span {
  int begin;
  int end;

  bool empty() const { return begin >= end; }
  Span within_run(int run) const { return {std::max(begin, run), std::min(end, run + kRunKeys)}; }
};

// The keys or the values of one KV head.
struct Head {
  const float* data;
  int64_t stride;
  int width;

  const float* operator[](int key) const { return data + key * stride; }
};

struct Query {
  const float* vector;
  const bool* allowed = nullptr;  // The query's row of a boolean mask,
  const float* added = nullptr;   // or of an additive one.
  Span visible;
  float* weights;  // By key: first the scores, then their softmax. Has a vector's room to spare.
  float* out;

  bool hides(int key) const {
    return allowed ? !allowed[key] : added && added[key] == kMinusInfinity;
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
  Span& span = query.visible;
  span = {0, in.causal ? keys - in.queries.shape[2] + position + 1 : keys};
  while (!span.empty() && query.hides(span.begin)) span.begin++;
  while (!span.empty() && query.hides(span.end - 1)) span.end--;
  return query;
}

void score(const Query& query, const Head& keys, Span span, float scale) {
  for (int key = span.begin; key < span.end; key += kLanes) {
    simd::PerLane<const float*> rows;
    for (int i = 0; i < kLanes; i++) rows[i] = keys[std::min(key + i, span.end - 1)];
    simd::PerLane<Floats> products{};
    for (int d = 0; d < keys.width; d += kLanes) {
      Floats q = simd::load(query.vector + d);
      for (int i = 0; i < kLanes; i++) {
        products[i] = simd::multiply_add(q, simd::load(rows[i] + d), products[i]);
      }
    }
    simd::store(query.weights + key, simd::sum_each(products) * scale);
  }
}

void apply_mask(const Query& query) {
  auto [begin, end] = query.visible;
  float* scores = query.weights;
  if (const bool* allowed = query.allowed) {
    for (int key = begin; key < end; key++) {
      if (!allowed[key]) scores[key] = kMinusInfinity;
    }
  } else if (const float* added = query.added) {
    for (int key = begin; key < end; key++) scores[key] += added[key];
  }
}

// Overwrites one vector past the `count` scores.
void softmax(float* scores, int count) {
  simd::store(scores + count, simd::splat(kMinusInfinity));
  Floats peaks = simd::splat(kMinusInfinity);
  for (int i = 0; i < count; i += kLanes) peaks = simd::max(peaks, simd::load(scores + i));
  float peak = simd::max(peaks);

  Floats total{};
  for (int i = 0; i < count; i += kLanes) {
    Floats weights = simd::exp_nonpositive(simd::load(scores + i) - peak);
    simd::store(scores + i, weights);
    total += weights;
  }
  float inverse = 1 / simd::sum(total);
  for (int i = 0; i < count; i += kLanes) simd::store(scores + i, simd::load(scores + i) * inverse);
}

// Adds the weighted values to `Vectors` vectors of the output, from element `d` on.
template <int Vectors>
void blend_part(const Query& query, const Head& values, Span span, int d) {
  Floats sums[Vectors];
  for (int i = 0; i < Vectors; i++) sums[i] = simd::load(query.out + d + i * kLanes);
  for (int key = span.begin; key < span.end; key++) {
    Floats weight = simd::splat(query.weights[key]);
    for (int i = 0; i < Vectors; i++) {
      sums[i] = simd::multiply_add(weight, simd::load(values[key] + d + i * kLanes), sums[i]);
    }
  }
  for (int i = 0; i < Vectors; i++) simd::store(query.out + d + i * kLanes, sums[i]);
}

void blend(const Query& query, const Head& values, Span span) {
  if (span.empty()) return;
  int d = 0;
  for (; d + 8 * kLanes <= values.width; d += 8 * kLanes) blend_part<8>(query, values, span, d);
  for (; d < values.width; d += kLanes) blend_part<1>(query, values, span, d);
}

void attend(std::vector<Query>& tile, const Head& keys, const Head& values, int length,
            float scale) {
  for (int run = 0; run < length; run += kRunKeys) {
    for (const Query& query : tile) score(query, keys, query.visible.within_run(run), scale);
  }
  for (Query& query : tile) {
    if (query.visible.empty()) {
      // The row is padding. It has to stay finite, and MLX gives it the mean of the values.
      query.visible = {0, length};
      std::fill_n(query.weights, length, 1.0f / length);
    } else {
      apply_mask(query);
      softmax(query.weights + query.visible.begin, query.visible.end - query.visible.begin);
    }
    std::fill_n(query.out, values.width, 0.0f);
  }
  for (int run = 0; run < length; run += kRunKeys) {
    for (const Query& query : tile) blend(query, values, query.visible.within_run(run));
  }
}

Head find_head(const Tensor& cache, int sequence, int kv_head) {
  return {cache.at<float>(sequence, kv_head), cache.strides[2], cache.width()};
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
    std::vector<float> weights(tile_queries * weights_per_query);
    std::vector<Query> tile;
    for (int64_t index = begin; index < end; index++) {
      int sequence = index / tiles / kv_heads;
      int kv_head = index / tiles % kv_heads;
      int first = index % tiles * kTileQueries;
      tile.resize(std::min(kTileQueries, queries - first));
      for (int i = 0; i < std::ssize(tile); i++) {
        int head = kv_head * group + (first + i) % group;
        int position = (first + i) / group;
        tile[i] = find_query(in, sequence, head, position);
        tile[i].weights = &weights[i * weights_per_query];
        tile[i].out = out.at<float>(sequence, position, head);
      }
      attend(tile, find_head(in.keys, sequence, kv_head), find_head(in.values, sequence, kv_head),
             length, in.scale);
    }
  });
}

}  // namespace exo::kernels
