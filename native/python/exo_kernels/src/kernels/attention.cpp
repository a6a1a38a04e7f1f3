// Attention over keys and values where they lie in the cache.
//
// Keys are taken in chunks at fixed places, and each query merges its chunks' results in order. So
// it gets the same bits whether one thread takes them all or, when heads are few, several do.

#include <cmath>

#include "kernels/attention_chunk.h"

namespace exo::kernels {
namespace {

using namespace attending;

// With fewer tiles than this for each thread, threads would finish far apart.
constexpr int kLeastTilesPerThread = 8;

// Where a query's vector, mask and result are.
struct Place {
  int sequence;
  int head;
  int position;
};

Query find_query(const AttentionInputs& in, Place place) {
  const auto [sequence, head, position] = place;
  const int keys = in.keys[sequence].length;
  const int end = in.causal ? keys - in.queries.shape[2] + position + 1 : keys;
  Query query = {.visible = {in.window ? std::max(end - in.window, 0) : 0, end}};
  if (!in.mask) return query;
  if (in.mask->type == Type::kBool) {
    query.allowed = in.mask->at<uint8_t>(sequence, head, position);
  } else {
    query.added = in.mask->at<float>(sequence, head, position);
  }
  auto hides = [&](int key) {
    return query.added ? query.added[key] <= kLowest : !query.allowed[key];
  };
  Span& span = query.visible;
  while (!span.empty() && hides(span.begin)) span.begin++;
  while (!span.empty() && hides(span.end - 1)) span.end--;
  return span.empty() ? Query{.visible = {0, keys}, .blind = true} : query;
}

// Where a sequence's first chunk begins. Left padding moves the chunks, and so changes no bit.
int first_chunk(const AttentionInputs& in, int sequence) {
  if (!in.mask) return 0;
  const int phase =
      find_query(in, {sequence, 0, in.queries.shape[2] - 1}).visible.begin % kChunkKeys;
  return phase ? phase - kChunkKeys : 0;
}

// Fresh memory would cost page faults at every step.
template <typename T>
T* at_least(size_t count, std::vector<T>& scratch) {
  constexpr size_t kAlignment = 64;
  scratch.resize(std::max(scratch.size(), count + kAlignment / sizeof(T)));
  return scratch.data() + -reinterpret_cast<uintptr_t>(scratch.data()) % kAlignment / sizeof(T);
}

class Attention {
 public:
  Attention(const AttentionInputs& in, const Tensor& out)
      : in_(in),
        out_(out),
        kv_heads_(in.keys[0].count),
        group_(in.queries.shape[1] / kv_heads_),
        queries_(group_ * in.queries.shape[2]),
        tile_queries_(std::min(queries_, kTileQueries)),
        tiles_(divide_up(queries_, kTileQueries)),
        stride_(padded(out.width())) {}

  void run() const {
    const int longest = std::ranges::max(in_.keys, {}, &Heads::length).length;
    const int64_t tiles = in_.keys.size() * kv_heads_ * tiles_;
    const int64_t cost_per_key = int64_t{8} * tile_queries_ * in_.queries.width();
    if (longest > kChunkKeys && thread_count() > 1 &&
        tiles < kLeastTilesPerThread * thread_count()) {
      return run_by_chunk(tiles, divide_up(longest, kChunkKeys) + (in_.mask != nullptr),
                          cost_per_key);
    }
    parallel_for(tiles, cost_per_key * longest, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; index++) run_tile(index);
    });
  }

 private:
  void run_tile(int64_t index) const {
    thread_local std::vector<float> scratch;
    float* sums = at_least(tile_queries_ * stride_, scratch);
    Weighing merged[kTileQueries], weighings[kTileQueries];
    begin_merging(index, merged);
    with_tile(index, [&](const Tile& tile, int first) {
      for (; first < tile.keys.length; first += kChunkKeys) {
        attend_chunk(tile, first, weighings, sums);
        merge(index, merged, weighings, sums);
      }
    });
    end_merging(index, merged);
  }

  void run_by_chunk(int64_t tiles, int chunks, int64_t cost_per_key) const {
    thread_local std::vector<float> sums_scratch;
    thread_local std::vector<Weighing> weighings_scratch;
    float* sums = at_least(tiles * chunks * tile_queries_ * stride_, sums_scratch);
    Weighing* weighings = at_least(tiles * chunks * tile_queries_, weighings_scratch);
    parallel_for(tiles * chunks, cost_per_key * kChunkKeys, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i++) {
        with_tile(i / chunks, [&](const Tile& tile, int first) {
          const int64_t at = i * tile_queries_;
          attend_chunk(tile, first + i % chunks * kChunkKeys, weighings + at, sums + at * stride_);
        });
      }
    });
    parallel_for(tiles, 16 * chunks * tile_queries_ * stride_, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; index++) {
        Weighing merged[kTileQueries];
        begin_merging(index, merged);
        for (int64_t i = index * chunks; i < (index + 1) * chunks; i++) {
          merge(index, merged, weighings + i * tile_queries_, sums + i * tile_queries_ * stride_);
        }
        end_merging(index, merged);
      }
    });
  }

  // Calls `function` with the number of each of a tile's queries, and its place.
  void for_each_query(int64_t index, auto function) const {
    const int first = index % tiles_ * kTileQueries, kv_head = index / tiles_ % kv_heads_;
    Place place = {int(index / tiles_ / kv_heads_), kv_head * group_ + first % group_,
                   first / group_};
    for (int q = 0; q < std::min(kTileQueries, queries_ - first); q++) {
      function(q, place);
      if (++place.head == (kv_head + 1) * group_) place.head -= group_, place.position++;
    }
  }

  // Calls `function` with a tile, and with where its first chunk begins.
  void with_tile(int64_t index, auto function) const {
    thread_local std::vector<float> scratch;
    const int width = in_.queries.width(), stride = padded(width);
    float* vectors = at_least(tile_queries_ * stride, scratch);
    Query queries[kTileQueries];
    size_t count = 0;
    for_each_query(index, [&](int q, Place place) {
      queries[count++] = find_query(in_, place);
      const float* from = in_.queries.at<float>(place.sequence, place.head, place.position);
      float* to = vectors + q * stride;
      std::transform(from, from + width, to, [scale = in_.scale](float x) { return x * scale; });
      std::fill(to + width, to + stride, 0.0f);
    });
    const int sequence = index / tiles_ / kv_heads_, kv_head = index / tiles_ % kv_heads_;
    function(Tile{{queries, count},
                  vectors,
                  in_.keys[sequence],
                  in_.values[sequence],
                  kv_head,
                  width,
                  out_.width()},
             first_chunk(in_, sequence));
  }

  float* result_of(Place place) const {
    return out_.at<float>(place.sequence, place.position, place.head);
  }

  // A sink is one more key, whose value is zero.
  void begin_merging(int64_t index, Weighing* merged) const {
    for_each_query(index, [&](int q, Place place) {
      merged[q] = in_.sinks ? Weighing{*in_.sinks->at<float>(place.head), 1} : Weighing{kLowest, 0};
      std::fill_n(result_of(place), out_.width(), 0.0f);
    });
  }

  void merge(int64_t index, Weighing* merged, const Weighing* chunk, const float* sums) const {
    for_each_query(index, [&](int q, Place place) {
      if (chunk[q].total == 0) return;
      const float gap = chunk[q].peak - merged[q].peak;
      const float lesser = std::abs(gap) > 80 ? 0 : std::exp(-std::abs(gap));
      const float kept = gap > 0 ? lesser : 1, added = gap > 0 ? 1 : lesser;
      merged[q] = {std::max(chunk[q].peak, merged[q].peak),
                   merged[q].total * kept + chunk[q].total * added};
      float* __restrict result = result_of(place);
      for (int d = 0, width = out_.width(); d < width; d++)
        result[d] = result[d] * kept + sums[q * stride_ + d] * added;
    });
  }

  void end_merging(int64_t index, const Weighing* merged) const {
    for_each_query(index, [&](int q, Place place) {
      float* result = result_of(place);
      const float share = 1 / merged[q].total;
      for (int d = 0, width = out_.width(); d < width; d++) result[d] *= share;
    });
  }

  const AttentionInputs& in_;
  const Tensor& out_;
  const int kv_heads_;
  const int group_;
  const int queries_;  // For each KV head.
  const int tile_queries_;
  const int tiles_;  // For each KV head.
  const int stride_;
};

}  // namespace

Heads Heads::of(const Tensor& cache, int sequence) {
  const int item = cache.item_bytes;
  return {cache.at<std::byte>() + sequence * cache.strides[0] * item,
          cache.type,
          cache.shape[1],
          cache.shape[2],
          cache.width() * item,
          cache.strides[1] * item,
          cache.strides[2] * item};
}

void attention(const AttentionInputs& in, const Tensor& out) { Attention(in, out).run(); }

}  // namespace exo::kernels
