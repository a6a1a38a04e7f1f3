// Multiplies by affine-quantized weights in integers, straight from MLX's packing.
//
// Over one block, with the activations rounded to step * byte:
//
//   sum(x * (scale * code + bias)) = step * scale * sum(byte * code) + bias * sum(x)
//
// Each lane holds one output column, so nothing is ever summed across lanes. A block of weights
// is unpacked into registers once and meets every row of the tile: decode and prefill are the
// same loop.

#include <memory>
#include <type_traits>

#include "kernels/affine_formats.h"
#include "kernels/kernels.h"
#include "kernels/tiling.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::kLanes;

struct RoundedBlock {
  int8_t bytes[kBlockSize];
  float step;
  float sum;  // Of the rounded values, so that their errors cancel between the two terms.
};

template <typename Format>
void round_block(const float* x, RoundedBlock& block) {
  Floats magnitudes{};
  for (int i = 0; i < kBlockSize; i += kLanes) {
    magnitudes = simd::max(magnitudes, simd::abs(simd::load(x + i)));
  }
  float largest = std::max(simd::max(magnitudes), 1e-30f);  // Its inverse has to be finite.

  Floats total{};
  for (int i = 0; i < kBlockSize; i += kLanes) {
    simd::Ints bytes = simd::round(simd::load(x + i) * (127 / largest));
    for (int lane = 0; lane < kLanes; lane++) block.bytes[Format::slot(i + lane)] = bytes[lane];
    total += simd::to_floats(bytes);
  }
  block.step = largest / 127;
  block.sum = block.step * simd::sum(total);
}

// Rounds x into the order in which it will be read: by tile, then by block, then by row.
template <typename Format>
std::unique_ptr<RoundedBlock[]> round_activations(const Tensor& x) {
  int64_t rows = x.rows();
  int blocks = x.width() / kBlockSize;
  std::unique_ptr<RoundedBlock[]> rounded(new RoundedBlock[rows * blocks]);
  parallel_for(rows, 16 * x.width(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
      int64_t tile_row = row - row % kTileRows;
      int64_t tile_rows = std::min<int64_t>(kTileRows, rows - tile_row);
      const float* from = x.row<float>(row);
      RoundedBlock* to = &rounded[tile_row * blocks + row % kTileRows];
      for (int block = 0; block < blocks; block++) {
        round_block<Format>(from + block * kBlockSize, to[block * tile_rows]);
      }
    }
  });
  return rounded;
}

// The scales or the biases of a tile.
template <typename Scale>
class Factors {
 public:
  Factors(const Tensor& all, const Tile& tile)
      : rows_(weight_rows<Scale, kLanes>(all, tile)), groups_(all.width()) {}

  // One vector for each of up to eight groups from `first` on.
  simd::PerLane<Floats> load(int first) const {
    simd::prefetch(rows_.back(), (groups_ + kLanes * first) * sizeof(Scale),
                   kLanes * kLanes * sizeof(Scale));
    simd::PerLane<Floats> by_column;
    if (groups_ - first >= kLanes) {
      for (int i = 0; i < kLanes; i++) by_column[i] = simd::load(rows_[i] + first);
    } else {
      for (int i = 0; i < kLanes; i++) by_column[i] = simd::load(rows_[i] + first, groups_ - first);
    }
    return simd::transpose(by_column);
  }

 private:
  simd::PerLane<const Scale*> rows_;
  int groups_;
};

// Adds one block's share to the total of each row.
template <size_t Planes>
inline void accumulate(const std::array<simd::Nibbles, Planes>& codes, Floats scale, Floats bias,
                       const RoundedBlock* x, int rows, Floats* totals) {
  for (int row = 0; row < rows; row++) {
    simd::Ints dot{};
    for (const simd::Nibbles& plane : codes) dot = (dot << 4) + simd::dot(plane, x[row].bytes);
    Floats share = simd::multiply_add(simd::to_floats(dot), scale * x[row].step, bias * x[row].sum);
    totals[row] += share;
  }
}

// `rows` is the tile's height: an int, or a constant that lets the totals stay in registers.
template <typename Format, typename Scale>
[[gnu::flatten]] void multiply_tile(const RoundedBlock* x, auto rows, const AffineMatrix& weight,
                                    const Tile& tile, const Tensor& out) {
  constexpr int kBytesPerBlock = kLanes * kBlockSize * Format::kBits / 8;
  const CodeRows codes = weight_rows<uint32_t, kLanes>(weight.codes, tile);
  const uint32_t* next_tile = codes[kLanes - 1] + weight.codes.width();
  const int groups = weight.scales.width();
  const int blocks_per_group = weight.group_size / kBlockSize;
  const Factors<Scale> tile_scales(weight.scales, tile), tile_biases(weight.biases, tile);

  Floats totals[kTileRows];
  for (int row = 0; row < rows; row++) totals[row] = Floats{};
  for (int first = 0, block = 0; first < groups; first += kLanes) {
    auto scales = tile_scales.load(first);
    auto biases = tile_biases.load(first);
    for (int group = 0; group < std::min(kLanes, groups - first); group++) {
      for (int end = block + blocks_per_group; block < end; block++, x += rows) {
        simd::prefetch(next_tile, block * kBytesPerBlock, kBytesPerBlock);
        accumulate(Format::unpack(codes, block), scales[group], biases[group], x, rows, totals);
      }
    }
  }
  float* to = out.at<float>() + tile.row * out.width() + tile.column;
  for (int row = 0; row < rows; row++, to += out.width()) {
    simd::store(to, totals[row], tile.columns);
  }
}

}  // namespace

bool covers_affine(int bits, int group_size) {
  return with_affine_format(bits, [](auto) {}) &&
         (group_size == 32 || group_size == 64 || group_size == 128);
}

void quantized_matmul(const Tensor& x, const AffineMatrix& weight, const Tensor& out) {
  with_affine_format(weight.bits, [&]<typename Format>(Format) {
    auto rounded = round_activations<Format>(x);
    int blocks = x.width() / kBlockSize;
    with_float_type(weight.scales.type, [&]<typename Scale>(Scale) {
      for_each_tile(out, kLanes, x.width(), [&](const Tile& tile) {
        const RoundedBlock* tile_x = &rounded[tile.row * blocks];
        if (tile.rows == 1) {
          multiply_tile<Format, Scale>(tile_x, std::integral_constant<int, 1>{}, weight, tile, out);
        } else {
          multiply_tile<Format, Scale>(tile_x, tile.rows, weight, tile, out);
        }
      });
    });
  });
}

}  // namespace exo::kernels
