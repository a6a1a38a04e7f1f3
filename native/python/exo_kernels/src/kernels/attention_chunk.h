// The arithmetic of attention, for a tile of queries that share a KV head and one chunk of its
// keys.
#pragma once

#include <algorithm>
#include <limits>
#include <span>

#include "kernels/kernels.h"

namespace exo::kernels::attending {

constexpr int kTileQueries = 16;
constexpr int kChunkKeys = 256;

constexpr float kLowest = std::numeric_limits<float>::lowest();

struct Span {
  int begin;
  int end;

  bool empty() const { return begin >= end; }
};

struct Query {
  const uint8_t* allowed = nullptr;  // The query's row of a boolean mask,
  const float* added = nullptr;      // or of an additive one.
  Span visible;
  bool blind = false;  // A mask hides every key. As in MLX, they then all get the lowest score.
};

struct Tile {
  std::span<const Query> queries;
  const float* vectors;  // Scaled, and each padded with zeros to whole vectors.
  const Heads& keys;
  const Heads& values;
  int head;
  int key_width;
  int value_width;
};

// A softmax that has not been divided yet: `sums` / `total`, both relative to `peak`.
struct Weighing {
  float peak;
  float total;
};

int padded(int width);

// Attends to the keys from `first` on, which may be negative. `sums` gets a padded row of weighted
// values for each query.
void attend_chunk(const Tile& tile, int first, Weighing* weighings, float* sums);

}  // namespace exo::kernels::attending
