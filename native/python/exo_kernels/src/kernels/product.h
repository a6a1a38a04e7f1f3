// How a matrix product is cut up and shared between threads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "tensor.h"

namespace exo::kernels {

struct Row {
  const float* x;
  float* out;
};

// Neighbours in Product::rows that meet the same matrix of weights.
struct Strip {
  int64_t first;
  int rows;
  int64_t matrix;
};

// A range of the output's columns, which are the rows of a matrix of weights.
struct Columns {
  int begin;
  int end;
};

// The rows of a product, grouped by matrix. So an expert is read once for all of its tokens, in
// whatever order they come. kernels.h describes the tensors.
class Product {
 public:
  Product(const Tensor& x, const Tensor& weight, const Tensor* choices, const Tensor& out,
          int strip_rows);

  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<Strip>& strips() const { return strips_; }
  int depth() const { return depth_; }

  // Calls `function` on parts that cover the output, in parallel. They begin at multiples of
  // `tile_columns`. A thread moves along a strip, so it keeps its activations and reads the
  // weights in the order in which they are stored.
  void for_each_part(int tile_columns,
                     const std::function<void(const Strip&, Columns)>& function) const;

 private:
  void add(Row row, int64_t matrix);

  std::vector<Row> rows_;
  std::vector<Strip> strips_;
  int strip_rows_;  // The most that a strip may have.
  int depth_;
  int columns_;
};

// One matrix of a stack of weights, scales or biases.
class Matrix {
 public:
  Matrix(const Tensor& stack, int64_t index)
      : data_(stack.row<std::byte>(index * stack.height())),
        row_bytes_(stack.strides[stack.shape.size() - 2] * stack.item_bytes) {}

  int64_t row_bytes() const { return row_bytes_; }

  template <typename T>
  const T* row(int column) const {
    return reinterpret_cast<const T*>(data_ + column * row_bytes_);
  }

  // The row for each of a tile's N columns. A narrow tile repeats its last.
  template <int N>
  std::array<const std::byte*, N> rows(Columns tile) const {
    std::array<const std::byte*, N> rows = {row<std::byte>(tile.begin)};
    for (int i = 1; i < N; i++)
      rows[i] = rows[i - 1] + (tile.begin + i < tile.end ? row_bytes_ : 0);
    return rows;
  }

 private:
  const std::byte* data_;
  int64_t row_bytes_;
};

}  // namespace exo::kernels
