// Multiplies by float weights, widening 16-bit ones in registers as they are read.

#include "kernels/kernels.h"
#include "kernels/tiling.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

// Twelve sums, three weights and one activation fill AVX2's sixteen registers.
constexpr int kRows = 4;
constexpr int kColumns = 3;

// Computes `Rows` rows of the tile, from `x` into `out`.
template <int Rows, typename Weight>
void multiply_rows(const float* const* x, const Tensor& weight, const Tile& tile, float* out) {
  const auto weights = weight_rows<Weight, kColumns>(weight, tile);
  const int depth = weight.width();
  const int64_t out_width = weight.shape[0];

  Floats sums[Rows][kColumns]{};
  auto accumulate = [&](int k, int available) {
    Floats w[kColumns];
    for (int column = 0; column < kColumns; column++) {
      w[column] = simd::load(weights[column] + k, available);
    }
    for (int row = 0; row < Rows; row++) {
      Floats activations = simd::load(x[row] + k, available);
      for (int column = 0; column < kColumns; column++) {
        sums[row][column] = simd::multiply_add(activations, w[column], sums[row][column]);
      }
    }
  };
  int k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    // Dense tiles are narrow and soon done, so look two ahead.
    simd::prefetch(weights[0], kColumns * (2 * depth + k) * sizeof(Weight),
                   kColumns * kLanes * sizeof(Weight));
    accumulate(k, kLanes);
  }
  if (k < depth) accumulate(k, depth - k);

  for (int row = 0; row < Rows; row++) {
    for (int column = 0; column < kColumns; column++) {
      if (column < tile.columns) out[row * out_width + column] = simd::sum(sums[row][column]);
    }
  }
}

template <typename Weight>
void multiply_tile(const float* const* x, const Tensor& weight, const Tile& tile, float* out) {
  const int64_t out_width = weight.shape[0];
  int row = 0;
  for (; row + kRows <= tile.rows; row += kRows) {
    multiply_rows<kRows, Weight>(x + row, weight, tile, out + row * out_width);
  }
  for (; row < tile.rows; row++) {
    multiply_rows<1, Weight>(x + row, weight, tile, out + row * out_width);
  }
}

}  // namespace

void dense_matmul(const Tensor& x, const Tensor& weight, const Tensor& out) {
  std::vector<const float*> rows(x.rows());
  for (size_t row = 0; row < rows.size(); row++) rows[row] = x.row<float>(row);

  with_float_type(weight.type, [&]<typename Weight>(Weight) {
    for_each_tile(out, kColumns, x.width(), [&](const Tile& tile) {
      float* corner = out.at<float>() + tile.row * out.width() + tile.column;
      multiply_tile<Weight>(&rows[tile.row], weight, tile, corner);
    });
  });
}

}  // namespace exo::kernels
