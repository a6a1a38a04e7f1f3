// How a matrix product is cut up and shared between threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "pool.h"
#include "tensor.h"

namespace exo::kernels {

struct Row {
  const void* x;
  float* out;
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

  // The Work of calling `function(matrix, rows, columns)` on parts that cover the output. They
  // begin at multiples of `tile_columns`. A thread moves along a strip, so it keeps its
  // activations and reads the weights in the order in which they are stored.
  Work in_parts(int tile_columns, int depth, auto function) && {
    const int64_t across = divide_up(columns_, tile_columns), count = strips_.size() * across;
    const int64_t cost = divide_up(rows_.size(), strips_.size()) * tile_columns * depth;
    return {count, cost, [=, self = std::move(*this)](int64_t begin, int64_t end) {
              for (int64_t i = begin / across; i * across < end; i++) {
                const Strip& strip = self.strips_[i];
                const int first = std::max<int64_t>(begin - i * across, 0) * tile_columns;
                const int last =
                    std::min<int64_t>((end - i * across) * tile_columns, self.columns_);
                function(strip.matrix, std::span(&self.rows_[strip.first], strip.rows),
                         Columns{first, last});
              }
            }};
  }

 private:
  // Neighbours in `rows_` that meet the same matrix of weights.
  struct Strip {
    int64_t first;
    int rows;
    int64_t matrix;
  };

  void add(Row row, int64_t matrix);

  std::vector<Row> rows_;
  std::vector<Strip> strips_;
  int strip_rows_;  // The most that a strip may have.
  int columns_;
};

// One matrix of a stack.
class Matrix {
 public:
  Matrix(const Tensor& stack, int64_t index)
      : data_(stack.row<std::byte>(index * stack.height())),
        row_bytes_(stack.strides[stack.shape.size() - 2] * stack.item_bytes) {}

  int64_t row_bytes() const { return row_bytes_; }

  template <typename T>
  const T* row(int index) const {
    return reinterpret_cast<const T*>(data_ + index * row_bytes_);
  }

 private:
  const std::byte* data_;
  int64_t row_bytes_;
};

}  // namespace exo::kernels
