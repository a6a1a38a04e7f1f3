// Multiplies by weights that are floats, widening them in registers as they are read.

#include "kernels/float_formats.h"
#include "kernels/kernels.h"
#include "kernels/product.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

// Enough rows to repay fetching the weights, and few enough to stay in a core's own cache.
constexpr int kStripRows = 24;

// Twelve sums, three weights and one activation fill AVX2's sixteen registers.
constexpr int kRows = 4;
constexpr int kColumns = 3;

template <typename Format>
using TileWeights = std::array<Format, kColumns>;

template <int Rows, typename Format>
[[gnu::flatten]] void multiply_rows(const Row* rows, const TileWeights<Format> weights, int depth,
                                    Columns tile) {
  Floats sums[Rows][kColumns]{};
  auto accumulate = [&](int k, int available) {
    Floats w[kColumns];
    for (int column = 0; column < kColumns; column++)
      w[column] = weights[column].load(k, available);
    for (int row = 0; row < Rows; row++) {
      Floats x = simd::load(rows[row].x + k, available);
      for (int column = 0; column < kColumns; column++) {
        sums[row][column] = simd::multiply_add(x, w[column], sums[row][column]);
      }
    }
  };
  // These tiles are narrow and soon done, so look two ahead.
  constexpr int kBytesPerTurn = kColumns * kLanes * Format::kBits / 8;
  int64_t ahead = 2 * (depth / kLanes) * kBytesPerTurn;
  int k = 0;
  for (; k + kLanes <= depth; k += kLanes, ahead += kBytesPerTurn) {
    simd::prefetch(weights[0].codes, ahead, kBytesPerTurn);
    accumulate(k, kLanes);
  }
  if (k < depth) accumulate(k, depth - k);

  for (int row = 0; row < Rows; row++) {
    for (int column = 0; column < kColumns; column++) {
      if (tile.begin + column < tile.end) {
        rows[row].out[tile.begin + column] = simd::sum(sums[row][column]);
      }
    }
  }
}

// `weights_for` gives the row of weights for a column.
void multiply_part(const Product& product, const Strip& strip, Columns part, auto weights_for) {
  const Row* rows = &product.rows()[strip.first];
  for (int column = part.begin; column < part.end; column += kColumns) {
    const Columns tile = {column, std::min(column + kColumns, part.end)};
    TileWeights<decltype(weights_for(0))> weights;
    for (int i = 0; i < kColumns; i++) weights[i] = weights_for(std::min(column + i, tile.end - 1));
    int row = 0;
    for (; row + kRows <= strip.rows; row += kRows) {
      multiply_rows<kRows>(rows + row, weights, product.depth(), tile);
    }
    if (row + 2 <= strip.rows) {
      multiply_rows<2>(rows + row, weights, product.depth(), tile);
      row += 2;
    }
    if (row < strip.rows) multiply_rows<1>(rows + row, weights, product.depth(), tile);
  }
}

}  // namespace

void dense_matmul(const Tensor& x, const Tensor& weight, const Tensor* choices, const Tensor& out) {
  const Product product(x, weight, choices, out, kStripRows);
  product.for_each_part(kColumns, [&](const Strip& strip, Columns part) {
    const Matrix matrix(weight, strip.matrix);
    with_float_type(weight.type, [&]<typename T>(T) {
      multiply_part(product, strip, part,
                    [&](int column) { return PlainRow<T>{matrix.row<T>(column)}; });
    });
  });
}

void minifloat_matmul(const Tensor& x, const QuantizedWeight& weight, const Tensor* choices,
                      const Tensor& out) {
  const Product product(x, weight.codes, choices, out, kStripRows);
  product.for_each_part(kColumns, [&](const Strip& strip, Columns part) {
    const Matrix codes(weight.codes, strip.matrix), scales(weight.scales, strip.matrix);
    if (weight.bits == 8) {
      multiply_part(product, strip, part, [&](int column) {
        return Mxfp8Row{codes.row<uint8_t>(column), scales.row<uint8_t>(column)};
      });
    } else {
      multiply_part(product, strip, part, [&](int column) {
        return Nvfp4Row{codes.row<int32_t>(column), scales.row<uint8_t>(column)};
      });
    }
  });
}

}  // namespace exo::kernels
