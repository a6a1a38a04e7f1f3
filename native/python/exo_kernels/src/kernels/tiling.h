// How a matrix product is cut up and shared between threads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "pool.h"
#include "tensor.h"

namespace exo::kernels {

// Enough rows to repay decoding the weights, and few enough to stay in a core's own cache.
constexpr int kTileRows = 32;

// A rectangle of the output. Its columns are rows of the weight matrix.
struct Tile {
  int64_t row;
  int rows;
  int column;
  int columns;
};

// Calls `function` on tiles that cover `out`, in parallel. A thread moves along the columns, so
// it keeps its activations and reads the weights in the order in which they are stored.
void for_each_tile(const Tensor& out, int tile_columns, int depth, auto function) {
  int64_t rows = out.rows();
  int64_t across = divide_up(out.width(), tile_columns);
  int64_t cost = std::min<int64_t>(rows, kTileRows) * tile_columns * depth;
  parallel_for(divide_up(rows, kTileRows) * across, cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; index++) {
      int64_t row = index / across * kTileRows;
      int column = index % across * tile_columns;
      function(Tile{row, int(std::min<int64_t>(kTileRows, rows - row)), column,
                    std::min(tile_columns, out.width() - column)});
    }
  });
}

// The weight row for each of a tile's N columns. A narrow tile repeats its last.
template <typename T, int N>
std::array<const T*, N> weight_rows(const Tensor& weight, const Tile& tile) {
  std::array<const T*, N> rows = {weight.at<T>(tile.column)};
  for (int i = 1; i < N; i++) rows[i] = rows[i - 1] + (i < tile.columns ? weight.strides[0] : 0);
  return rows;
}

}  // namespace exo::kernels
