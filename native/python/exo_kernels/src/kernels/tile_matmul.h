// The integer product on AMX. The tiles give each block's exact dot products, and the vector units
// scale them as they do without tiles, so both ways give the same bits.
#pragma once

#include "kernels/packing.h"
#include "kernels/product.h"
#ifndef EXO_SOFTWARE_TILES
#include "simd/amx.h"
#endif

namespace exo::kernels {

// A tile takes as long for one row as for 16.
constexpr size_t kLeastRowsForTiles = 8;

class Tiles {
 public:
  static constexpr int kRows = 16;

  // A block's codes, a byte each, as [quad][vector].
  using Codes = simd::Ints[kBlockCodes / 4][kPanelVectors];
  using Dots = simd::Ints[kRows][kPanelVectors];

  Tiles() {
    struct alignas(64) {
      uint8_t palette = 1, start_row = 0, reserved[14]{};
      uint16_t row_bytes[16]{};
      uint8_t rows[16]{};
    } config;
    for (int tile = 0; tile <= kCodes + 1; tile++) {
      config.row_bytes[tile] = tile == kActivations ? kBlockCodes : sizeof(simd::Ints);
      config.rows[tile] = tile >= kCodes ? kBlockCodes / 4 : kRows;
    }
    amx::configure(&config);
  }

  ~Tiles() { amx::release(); }

  // `x` is one block of 16 rows, side by side.
  void multiply(const int8_t* x, const Codes& codes, Dots& dots) const {
    amx::zero<kSums>();
    amx::zero<kSums + 1>();
    amx::load<kActivations>(x, kBlockCodes);
    amx::load<kCodes>(&codes[0][0], sizeof codes[0]);
    amx::multiply<kSums, kActivations, kCodes>();
    amx::load<kCodes + 1>(&codes[0][1], sizeof codes[0]);
    amx::multiply<kSums + 1, kActivations, kCodes + 1>();
    amx::store<kSums>(&dots[0][0], sizeof dots[0]);
    amx::store<kSums + 1>(&dots[0][1], sizeof dots[0]);
  }

 private:
  static constexpr int kSums = 0, kActivations = 2, kCodes = 3;
};

// A strip's activations by block and then by row, padded to whole tiles.
class TiledRows {
 public:
  TiledRows(const Quantization& scheme, std::span<const Row> rows)
      : height_(divide_up(rows.size(), Tiles::kRows) * Tiles::kRows) {
    const int blocks = scheme.depth / kBlockCodes;
    const size_t vectors = int64_t{height_} * scheme.depth / sizeof(simd::Ints);
    if (bytes_.size() < vectors) bytes_.resize(vectors);
    if (factors_.size() < size_t(2 * blocks * height_)) factors_.resize(2 * blocks * height_);
    for (int row = 0; row < std::ssize(rows); row++) {
      const auto* x = static_cast<const int8_t*>(rows[row].x);
      for (int block = 0; block < blocks; block++) {
        std::memcpy(bytes(block, row), x + block * kBlockCodes, kBlockCodes);
        std::memcpy(factors(block, row), x + scheme.depth + 8 * block, 8);
      }
    }
  }

  int8_t* bytes(int64_t block, int row) const {
    return reinterpret_cast<int8_t*>(bytes_.data()) + (block * height_ + row) * kBlockCodes;
  }
  float* factors(int64_t block, int row) const { return &factors_[2 * (block * height_ + row)]; }

 private:
  static inline thread_local std::vector<simd::Ints> bytes_;
  static inline thread_local std::vector<float> factors_;
  int height_;
};

template <typename Format>
[[gnu::flatten]] void expand(const std::byte* block, Tiles::Codes& codes) {
  simd::prefetch(block, 4096, (Format::kBits + 1) * kWordBytes);
#pragma GCC unroll 8
  for (int quad = 0; quad < kBlockCodes / 4; quad++) {
    for (int v = 0; v < kPanelVectors; v++) codes[quad][v] = Format::codes(block, quad, v);
  }
}

// The vector units work one step behind the tiles, and expand one block ahead of them.
template <typename Format>
void multiply_on_tiles(const Quantization& scheme, const Matrix& panels, std::span<const Row> rows,
                       Columns part) {
  const Tiles tiles;
  const TiledRows x(scheme, rows);
  const int blocks = scheme.depth / kBlockCodes, height = rows.size();
  std::vector<std::array<simd::Floats, kPanelVectors>> totals(height);
  const int shift = std::countr_zero(unsigned(scheme.group_size / kBlockCodes));
  Tiles::Codes codes[2];
  Tiles::Dots dots[2];

  for (int column = part.begin; column < part.end; column += kPanelColumns) {
    const std::byte* panel = panels.row<std::byte>(column / kPanelColumns);
    auto group_of = [&](int64_t block) { return panel + (block >> shift) * group_bytes(scheme); };
    auto block_at = [&](int block) {
      return group_of(block) + (block & ((1 << shift) - 1)) * Format::kBits * kWordBytes;
    };
    auto add_up = [&](int block, int first, const Tiles::Dots& done) {
      const float* factors = x.factors(block, first);
      const auto own = Factors::load(group_of(block) + code_bytes(scheme), scheme.factor_type);
      for (int i = 0; i < std::min(Tiles::kRows, height - first); i++) {
        for (int v = 0; v < kPanelVectors; v++) {
          totals[first + i][v] = own[v].add(totals[first + i][v], done[i][v], factors + 2 * i);
        }
      }
    };

    std::ranges::fill(totals, std::array<simd::Floats, kPanelVectors>{});
    expand<Format>(panel, codes[0]);
    int step = 0, last_block = 0, last_row = 0;
    for (int block = 0; block < blocks; block++) {
      if (block + 1 < blocks) expand<Format>(block_at(block + 1), codes[(block + 1) % 2]);
      for (int row = 0; row < height; row += Tiles::kRows, step++) {
        tiles.multiply(x.bytes(block, row), codes[block % 2], dots[step % 2]);
        if (step > 0) add_up(last_block, last_row, dots[(step - 1) % 2]);
        last_block = block, last_row = row;
      }
    }
    add_up(last_block, last_row, dots[(step - 1) % 2]);

    for (int row = 0; row < height; row++) {
      std::memcpy(rows[row].out + column, &totals[row],
                  std::min(kPanelColumns, part.end - column) * sizeof(float));
    }
  }
}

}  // namespace exo::kernels
