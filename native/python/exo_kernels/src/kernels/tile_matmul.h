// The integer product on AMX. The tiles give each group's exact dot products, and the vector units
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
  static constexpr int kMostGroupSize = 128;

  // A group's codes, a byte each, as [quad][vector].
  using Codes = simd::Ints[kMostGroupSize / 4][kPanelVectors];
  using Dots = simd::Ints[kRows][kPanelVectors];

  explicit Tiles(int group_size) : group_size_(group_size), depth_(std::min(group_size, 64)) {
    struct alignas(64) {
      uint8_t palette = 1, start_row = 0, reserved[14]{};
      uint16_t row_bytes[16]{};
      uint8_t rows[16]{};
    } config;
    for (int tile = 0; tile <= kCodes + 1; tile++) {
      config.row_bytes[tile] = tile == kActivations ? depth_ : sizeof(simd::Ints);
      config.rows[tile] = tile >= kCodes ? depth_ / 4 : kRows;
    }
    amx::configure(&config);
  }

  ~Tiles() { amx::release(); }

  // `x` is one group of 16 rows, side by side.
  void multiply(const int8_t* x, const Codes& codes, Dots& dots) const {
    amx::zero<kSums>();
    amx::zero<kSums + 1>();
    for (int k = 0; k < group_size_; k += depth_) {
      amx::load<kActivations>(x + k, group_size_);
      amx::load<kCodes>(&codes[k / 4][0], sizeof codes[0]);
      amx::multiply<kSums, kActivations, kCodes>();
      amx::load<kCodes + 1>(&codes[k / 4][1], sizeof codes[0]);
      amx::multiply<kSums + 1, kActivations, kCodes + 1>();
    }
    amx::store<kSums>(&dots[0][0], sizeof dots[0]);
    amx::store<kSums + 1>(&dots[0][1], sizeof dots[0]);
  }

 private:
  static constexpr int kSums = 0, kActivations = 2, kCodes = 3;

  int group_size_;
  int depth_;  // Of one multiplication.
};

// A strip's activations by group and then by row, padded to whole tiles.
class TiledRows {
 public:
  TiledRows(const Quantization& scheme, std::span<const Row> rows)
      : height_(divide_up(rows.size(), Tiles::kRows) * Tiles::kRows), size_(scheme.group_size) {
    const int groups = scheme.depth / size_;
    const size_t vectors = int64_t{height_} * scheme.depth / sizeof(simd::Ints);
    if (bytes_.size() < vectors) bytes_.resize(vectors);
    if (factors_.size() < size_t(2 * groups * height_)) factors_.resize(2 * groups * height_);
    for (int row = 0; row < std::ssize(rows); row++) {
      const auto* x = static_cast<const int8_t*>(rows[row].x);
      for (int group = 0; group < groups; group++) {
        std::memcpy(bytes(group, row), x + group * size_, size_);
        std::memcpy(factors(group, row), x + scheme.depth + 8 * group, 8);
      }
    }
  }

  int8_t* bytes(int64_t group, int row) const {
    return reinterpret_cast<int8_t*>(bytes_.data()) + (group * height_ + row) * size_;
  }
  float* factors(int64_t group, int row) const { return &factors_[2 * (group * height_ + row)]; }

 private:
  static inline thread_local std::vector<simd::Ints> bytes_;
  static inline thread_local std::vector<float> factors_;
  int height_;
  int size_;
};

template <typename Format>
[[gnu::flatten]] void expand_group(const Quantization& scheme, const std::byte* block,
                                   Tiles::Codes& codes) {
  simd::prefetch(block, 4 * group_bytes(scheme), group_bytes(scheme));
  for (int first = 0; first < scheme.group_size / 4; first += kBlockCodes / 4) {
#pragma GCC unroll 8
    for (int quad = 0; quad < kBlockCodes / 4; quad++) {
      for (int v = 0; v < kPanelVectors; v++)
        codes[first + quad][v] = Format::codes(block, quad, v);
    }
    block += Format::kBits * kWordBytes;
  }
}

// The vector units work one step behind the tiles, and expand one group ahead of them.
template <typename Format>
void multiply_on_tiles(const Quantization& scheme, const Matrix& panels, std::span<const Row> rows,
                       Columns part) {
  const Tiles tiles(scheme.group_size);
  const TiledRows x(scheme, rows);
  const int groups = scheme.depth / scheme.group_size, height = rows.size();
  std::vector<std::array<simd::Floats, kPanelVectors>> totals(height);
  Tiles::Codes codes[2];
  Tiles::Dots dots[2];

  for (int column = part.begin; column < part.end; column += kPanelColumns) {
    const std::byte* panel = panels.row<std::byte>(column / kPanelColumns);
    auto group_at = [&](int64_t group) { return panel + group * group_bytes(scheme); };
    auto add_up = [&](int group, int first, const Tiles::Dots& done) {
      const float* factors = x.factors(group, first);
      const auto own = Factors::load(group_at(group) + code_bytes(scheme), scheme.factor_type);
      for (int i = 0; i < std::min(Tiles::kRows, height - first); i++) {
        for (int v = 0; v < kPanelVectors; v++) {
          totals[first + i][v] = own[v].add(totals[first + i][v], done[i][v], factors + 2 * i);
        }
      }
    };

    std::ranges::fill(totals, std::array<simd::Floats, kPanelVectors>{});
    expand_group<Format>(scheme, panel, codes[0]);
    int step = 0, last_group = 0, last_row = 0;
    for (int group = 0; group < groups; group++) {
      if (group + 1 < groups)
        expand_group<Format>(scheme, group_at(group + 1), codes[(group + 1) % 2]);
      for (int row = 0; row < height; row += Tiles::kRows, step++) {
        tiles.multiply(x.bytes(group, row), codes[group % 2], dots[step % 2]);
        if (step > 0) add_up(last_group, last_row, dots[(step - 1) % 2]);
        last_group = group, last_row = row;
      }
    }
    add_up(last_group, last_row, dots[(step - 1) % 2]);

    for (int row = 0; row < height; row++) {
      std::memcpy(rows[row].out + column, &totals[row],
                  std::min(kPanelColumns, part.end - column) * sizeof(float));
    }
  }
}

}  // namespace exo::kernels
