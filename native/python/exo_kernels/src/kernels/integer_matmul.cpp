// Multiplies by quantized weights in integers, straight from MLX's packing.
//
// Over one group, with the activations rounded to step * n:
//
//   sum(x * (scale * code + bias)) = step * (scale * sum(n * code) + bias * sum(n))
//
// Each lane holds one output column, so nothing is ever summed across lanes. A block of weights
// is unpacked into registers once and meets every row of the strip: decode and prefill are the
// same loop.

#include <type_traits>

#include "kernels/code_formats.h"
#include "kernels/factors.h"
#include "kernels/kernels.h"
#include "kernels/product.h"
#include "kernels/rounding.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kBlockSize;
using simd::kLanes;

// Enough rows to repay unpacking the weights, and few enough to stay in a core's own cache.
constexpr int kStripRows = 64;

// What the tiles of a strip share.
struct Operands {
  const Row* rows;
  const simd::Block* blocks;
  const GroupSums* sums;
  const float* steps;
  Matrix codes;
  FactorReader factors;
  int group_blocks;
};

using OneRow = std::integral_constant<int, 1>;

// `rows` is the strip's height: an int, or OneRow, which lets the totals stay in registers.
template <typename Format>
[[gnu::noinline, gnu::flatten]] void multiply_tile(const Operands& in, auto rows, Columns tile) {
  constexpr int kBytesPerBlock = kLanes * kBlockSize * Format::kBits / 8;
  const simd::Rows code_rows = in.codes.rows<kLanes>(tile);
  const int64_t next_tile = kLanes * in.codes.row_bytes();
  const int groups = in.factors.groups();
  const simd::Block* x = in.blocks;
  const GroupSums* sums = in.sums;

  Floats totals[kStripRows];
  for (int row = 0; row < rows; row++) totals[row] = Floats{};
  for (int first = 0, block = 0; first < groups; first += kLanes) {
    Factors factors;
    in.factors.read(first, factors);
    const int count = std::min(kLanes, groups - first);
    for (int group = 0; group < count; group++) {
      const Floats scale = factors.scales[group];
      const int end = block + in.group_blocks;
#ifdef EXO_HAS_DOT_NIBBLES
      if constexpr (std::is_same_v<Format, Packed<4>> && std::is_same_v<decltype(rows), OneRow>) {
        for (; block + 2 <= end; block += 2, x += 2) {
          simd::prefetch(code_rows[0], next_tile + block * kBytesPerBlock, 2 * kBytesPerBlock);
          for (simd::Ints dot : simd::dot_nibbles(code_rows, block * kBlockSize / 2, x)) {
            totals[0] = simd::multiply_add(simd::to_floats(dot), scale, totals[0]);
          }
        }
      }
#endif
      for (; block < end; block++) {
        simd::prefetch(code_rows[0], next_tile + block * kBytesPerBlock, kBytesPerBlock);
        const simd::Codes codes = Format::unpack(code_rows, block);
        for (int row = 0; row < rows; row++, x++) {
          Floats dot = simd::to_floats(simd::dot<Format::kLargest>(codes, *x));
          totals[row] = simd::multiply_add(dot, scale, totals[row]);
        }
      }
    }
    for (int row = 0; row < rows; row++, sums++) {
      Floats share{};
      for (int group = 0; group < kLanes; group++) {
        share = simd::multiply_add(factors.biases[group], simd::splat((*sums)[group]), share);
      }
      totals[row] += share;
    }
  }
  for (int row = 0; row < rows; row++) {
    simd::store(in.rows[row].out + tile.begin, totals[row] * in.steps[row], tile.end - tile.begin);
  }
}

template <typename Format>
void multiply(const Product& product, const QuantizedWeight& weight) {
  Slots slots;
  for (int code = 0; code < kBlockSize; code++) slots[code] = Format::slot(code);
  const RoundedRows x(product, slots, weight.group_size);

  product.for_each_part(kLanes, [&](const Strip& strip, Columns part) {
    Operands in = {&product.rows()[strip.first],
                   x.blocks(strip),
                   x.sums(strip),
                   x.steps(strip),
                   Matrix(weight.codes, strip.matrix),
                   FactorReader(weight, strip.matrix),
                   weight.group_size / kBlockSize};
    for (int column = part.begin; column < part.end; column += kLanes) {
      const Columns tile = {column, std::min(column + kLanes, part.end)};
      in.factors.move_to(tile);
      if (strip.rows == 1) {
        multiply_tile<Format>(in, OneRow{}, tile);
      } else {
        multiply_tile<Format>(in, strip.rows, tile);
      }
    }
  });
}

}  // namespace

void integer_matmul(const Tensor& x, const QuantizedWeight& weight, const Tensor* choices,
                    const Tensor& out) {
  const Product product(x, weight.codes, choices, out, kStripRows);
  if (!weight.biases) return multiply<Mxfp4>(product, weight);
  switch (weight.bits) {
    case 1:
      return multiply<Packed<1>>(product, weight);
    case 2:
      return multiply<Packed<2>>(product, weight);
    case 3:
      return multiply<Packed<3>>(product, weight);
    case 4:
      return multiply<Packed<4>>(product, weight);
    case 5:
      return multiply<Packed<5>>(product, weight);
    case 6:
      return multiply<Packed<6>>(product, weight);
    case 8:
      return multiply<Packed<8>>(product, weight);
  }
}

}  // namespace exo::kernels
