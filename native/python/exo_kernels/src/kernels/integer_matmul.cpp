// Multiplies rounded activations by packed weights, in integers.
//
// Each lane holds one output column, so nothing is ever summed across lanes. Decode and prefill
// are the same loop, with more or fewer rows in its registers.

#include "kernels/packing.h"
#include "kernels/product.h"

#ifdef __AMX_INT8__
#include "kernels/tile_matmul.h"
#endif

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::Ints;
using simd::kLanes;
using simd::kTileRows;

// A strip's activations stay in a core's own cache while the weights pass by.
constexpr int kStripBytes = 512 << 10;
constexpr int kMostStripRows = 256;

// How far ahead of its one pass over a panel a short strip fetches the weights.
constexpr int kPrefetchBytes = 8192;

// The weights to fetch meanwhile: a block's worth from `next`, which moves on with each block.
struct Lookahead {
  const std::byte* next;
  int64_t pace;
};

template <typename Format, int Rows>
[[gnu::noinline, gnu::flatten]] void multiply_tile(const Quantization scheme,
                                                   const std::byte* panel, const Row* rows,
                                                   Columns tile, Lookahead ahead) {
  using Dot = simd::Dot<Format::kLargest, Rows>;
  constexpr int kDots = Rows / Dot::kRows;
  constexpr int kLines = divide_up(Format::kBits * kWordBytes + 2 * kPanelColumns, 64);
  const int8_t* x[Rows];
  for (int row = 0; row < Rows; row++) x[row] = static_cast<const int8_t*>(rows[row].x);
  for (int row = 0; row < Rows; row++) {
    simd::prefetch(rows[row].out + tile.begin, 0, 4 * kPanelColumns);
  }
  const int64_t codes = code_bytes(scheme), factor_bytes = group_bytes(scheme) - codes;

  Floats totals[Rows][kPanelVectors]{};
  for (int64_t k = 0, steps = scheme.depth; k < scheme.depth; panel += factor_bytes) {
    auto factors = Factors::load(panel + codes, scheme.factor_type);
    if constexpr (Dot::kZero != 0) {
      for (Factors& each : factors) each.bias += each.scale * float{Dot::kZero};
    }
    const int64_t end = k + scheme.group_size;
    do {
      // The registers are for the dots, which GCC would otherwise spill.
      if constexpr (Rows == kTileRows) asm("" : "+m"(totals));
      Dot dots[kDots][kPanelVectors];
#pragma GCC unroll 4
      for (int octet = 0; octet < kBlockCodes / 8; octet++) {
#pragma GCC unroll 8
        for (int line = octet * kLines / 4; line < (octet + 1) * kLines / 4; line++) {
          __builtin_prefetch(ahead.next + 64 * line);
        }
        Ints first[kPanelVectors], second[kPanelVectors];
#pragma GCC unroll 2
        for (int v = 0; v < kPanelVectors; v++) {
          first[v] = Format::codes(panel, 2 * octet, v);
          second[v] = Format::codes(panel, 2 * octet + 1, v);
        }
#pragma GCC unroll 8
        for (int i = 0; i < kDots; i++) {
#pragma GCC unroll 2
          for (int v = 0; v < kPanelVectors; v++) {
            dots[i][v].add(first[v], second[v], x + i * Dot::kRows, k + 8 * octet);
          }
        }
      }
#pragma GCC unroll 8
      for (int row = 0; row < Rows; row++) {
#pragma GCC unroll 2
        for (int v = 0; v < kPanelVectors; v++) {
          const Ints dot = dots[row / Dot::kRows][v].total(row % Dot::kRows);
          totals[row][v] =
              factors[v].add(totals[row][v], dot, reinterpret_cast<const float*>(x[row] + steps));
        }
      }
      panel += Format::kBits * kWordBytes;
      ahead.next += ahead.pace;
      steps += 2 * sizeof(float);
    } while ((k += kBlockCodes) < end);
  }
  for (int row = 0; row < Rows; row++) {
    for (int v = 0, column = tile.begin; v < kPanelVectors && column < tile.end;
         v++, column += kLanes) {
      simd::store(rows[row].out + column, totals[row][v], tile.end - column);
    }
  }
}

// Takes the rows in tiles of `Rows`, and what is left in ever smaller ones.
template <typename Format, int Rows = kTileRows>
void multiply_panel(const Quantization& scheme, const std::byte* panel, std::span<const Row> rows,
                    Columns tile, Lookahead ahead) {
  for (; rows.size() >= Rows; rows = rows.subspan(Rows)) {
    multiply_tile<Format, Rows>(scheme, panel, rows.data(), tile, ahead);
    ahead.next += scheme.depth / kBlockCodes * ahead.pace;
  }
  if constexpr (Rows > 1) multiply_panel<Format, Rows / 2>(scheme, panel, rows, tile, ahead);
}

template <typename Format>
void multiply_part(const Quantization& scheme, const Matrix& panels, std::span<const Row> rows,
                   Columns part) {
#ifdef __AMX_INT8__
  if (rows.size() >= kLeastRowsForTiles && amx::permitted()) {
    return multiply_on_tiles<Format>(scheme, panels, rows, part);
  }
#endif
  // Several passes share the fetching of the next panel, so that memory is read all the time.
  const int passes = rows.size() / kTileRows + std::popcount(rows.size() % kTileRows);
  const int64_t distance = passes == 1 ? kPrefetchBytes : panels.row_bytes();
  const int pace = divide_up(group_bytes(scheme) * kBlockCodes, scheme.group_size * passes);
  for (int column = part.begin; column < part.end; column += kPanelColumns) {
    const std::byte* panel = panels.row<std::byte>(column / kPanelColumns);
    multiply_panel<Format>(scheme, panel, rows,
                           {column, std::min(column + kPanelColumns, part.end)},
                           {panel + distance, pace});
  }
}

}  // namespace

Work integer_matmul(const Tensor& rounded, const Tensor& packed, const Quantization& scheme,
                    const Tensor* choices, const Tensor& out) {
  const int strip_rows = std::clamp(kStripBytes / scheme.depth / 16 * 16, 16, kMostStripRows);
  return Product(rounded, packed, choices, out, strip_rows)
      .in_parts(kPanelColumns, scheme.depth,
                [&packed, scheme](int64_t matrix, std::span<const Row> rows, Columns part) {
                  with_format(scheme, [&]<typename Format>(Format) {
                    multiply_part<Format>(scheme, Matrix(packed, matrix), rows, part);
                  });
                });
}

}  // namespace exo::kernels
