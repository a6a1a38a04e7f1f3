// Multiplies by weights that are floats, widening them in registers as they are read.

#include "kernels/float_formats.h"
#include "kernels/kernels.h"
#include "kernels/product.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

// Enough rows to repay fetching the weights, and few enough to stay in a core's own cache.
constexpr int kStripRows = 3 * kLanes;

// The sums, a weight for each column and one activation fill the 16 or 32 registers.
constexpr int kRows = 4;
constexpr int kColumns = 3 * kLanes / 8;

template <typename Format>
using TileWeights = std::array<Format, kColumns>;

template <int Rows, typename Format>
[[gnu::noinline, gnu::flatten]] void multiply_rows(const Row* rows,
                                                   const TileWeights<Format> weights, int depth,
                                                   Columns tile) {
  constexpr int kStep = Format::kStep;
  Floats sums[Rows][kColumns]{};
  auto accumulate = [&](int k, int available) {
    decltype(weights[0].load(0, 0)) w[kColumns];
#pragma GCC unroll 8
    for (int column = 0; column < kColumns; column++)
      w[column] = weights[column].load(k, available);
#pragma GCC unroll 8
    for (int row = 0; row < Rows; row++) {
      const auto x = Format::activations(static_cast<const float*>(rows[row].x) + k, available);
#pragma GCC unroll 8
      for (int column = 0; column < kColumns; column++) {
        sums[row][column] = simd::multiply_add(x, w[column], sums[row][column]);
      }
    }
  };
  // These tiles are narrow and soon done, so fetch the next.
  constexpr int kBytesPerTurn = kColumns * kStep * Format::kBits / 8;
  int64_t ahead = int64_t{6 / kColumns} * (depth / kStep) * kBytesPerTurn;
  int k = 0;
  for (; k + kStep <= depth; k += kStep, ahead += kBytesPerTurn) {
    simd::prefetch(weights[0].codes, ahead, kBytesPerTurn);
    accumulate(k, kStep);
  }
  if (k < depth) accumulate(k, depth - k);

#pragma GCC unroll 8
  for (int row = 0; row < Rows; row++) {
#pragma GCC unroll 8
    for (int column = 0; column < kColumns; column++) {
      if (tile.begin + column < tile.end) {
        rows[row].out[tile.begin + column] = simd::sum(sums[row][column]);
      }
    }
  }
}

// `weights_for` gives the row of weights for a column.
void multiply_part(std::span<const Row> rows, int depth, Columns part, auto weights_for) {
  for (int column = part.begin; column < part.end; column += kColumns) {
    const Columns tile = {column, std::min(column + kColumns, part.end)};
    TileWeights<decltype(weights_for(0))> weights;
    for (int i = 0; i < kColumns; i++) weights[i] = weights_for(std::min(column + i, tile.end - 1));
    size_t row = 0;
    for (; row + kRows <= rows.size(); row += kRows) {
      multiply_rows<kRows>(&rows[row], weights, depth, tile);
    }
    if (row + 2 <= rows.size()) {
      multiply_rows<2>(&rows[row], weights, depth, tile);
      row += 2;
    }
    if (row < rows.size()) multiply_rows<1>(&rows[row], weights, depth, tile);
  }
}

}  // namespace

Work dense_matmul(const Tensor& x, const Tensor& weight, const Tensor* choices, const Tensor& out) {
  auto multiply = [&](int64_t index, std::span<const Row> rows, Columns part) {
    const Matrix matrix(weight, index);
    with_float_type(weight.type, [&]<typename T>(T) {
      multiply_part(rows, x.width(), part,
                    [&](int column) { return PlainRow<T>{.codes = matrix.row<T>(column)}; });
    });
  };
  return Product(x, weight, choices, out, kStripRows).in_parts(kColumns, 2 * x.width(), multiply);
}

Work minifloat_matmul(const Tensor& x, const Tensor& codes, const Tensor& scales, int bits,
                      const Tensor* choices, const Tensor& out) {
  auto multiply = [&, bits](int64_t index, std::span<const Row> rows, Columns part) {
    const Matrix own_codes(codes, index), own_scales(scales, index);
    auto as = [&]<typename Format>(Format) {
      multiply_part(rows, x.width(), part, [&](int column) {
        return Format{.codes = own_codes.row<uint8_t>(column),
                      .scales = own_scales.row<uint8_t>(column)};
      });
    };
    bits == 8 ? as(Mxfp8Row{}) : as(Nvfp4Row{});
  };
  return Product(x, codes, choices, out, kStripRows).in_parts(kColumns, 4 * x.width(), multiply);
}

}  // namespace exo::kernels
