#include "kernels/rounding.h"

#include <bit>

#include "pool.h"

namespace exo::kernels {
namespace {

using simd::Block;
using simd::Floats;
using simd::Ints;
using simd::kBlockSize;
using simd::kLanes;

constexpr int kBlockVectors = kBlockSize / kLanes;

// Compares the bits as integers, since that ranks NaN above every number.
float largest_magnitude(const float* x, int count) {
  Ints peaks{};
  for (int i = 0; i < count; i += kLanes)
    peaks = simd::max(peaks, Ints(simd::abs(simd::load(x + i))));
  int32_t peak = std::bit_cast<int32_t>(1e-30f);  // A step's inverse has to be finite.
  for (int lane = 0; lane < kLanes; lane++) peak = std::max<int32_t>(peak, peaks[lane]);
  return std::bit_cast<float>(peak);
}

class BlockRounder {
 public:
  explicit BlockRounder(const Slots& slots) : slots_(slots) {
    float halves[kBlockSize];
    for (int i = 0; i < kBlockSize; i++) halves[i] = simd::half_of(slots[i]);
    for (int v = 0; v < kBlockVectors; v++) in_first_[v] = simd::load(halves + v * kLanes) == 0.0f;
  }

  // Returns the sum of the rounded values, in steps.
  [[gnu::flatten]] float round(const float* x, float per_step, Block& block) const {
    Floats steps[kBlockVectors], first_peaks{}, second_peaks{};
    for (int v = 0; v < kBlockVectors; v++) {
      steps[v] = simd::load(x + v * kLanes) * per_step;
      Floats magnitudes = simd::abs(steps[v]);
      first_peaks = simd::max(simd::select(in_first_[v], magnitudes, Floats{}), first_peaks);
      second_peaks = simd::max(simd::select(in_first_[v], Floats{}, magnitudes), second_peaks);
    }
    const Floats first = simd::splat(block.multipliers[0] = multiplier_for(first_peaks));
    const Floats second = simd::splat(block.multipliers[1] = multiplier_for(second_peaks));

    Floats total{};
    Ints bytes[kBlockVectors];
    for (int v = 0; v < kBlockVectors; v++) {
      Floats multipliers = simd::select(in_first_[v], first, second);
      bytes[v] = simd::round(steps[v] / multipliers);
      total = simd::multiply_add(simd::to_floats(bytes[v]), multipliers, total);
    }
    const auto in_order = std::bit_cast<std::array<int32_t, kBlockSize>>(bytes);
    for (int i = 0; i < kBlockSize; i++) block.bytes[slots_[i]] = in_order[i];
    return simd::sum(total);
  }

 private:
  // No peak is NaN: simd::max passes over one in its first argument.
  static int16_t multiplier_for(Floats peaks) {
    return std::min(int(simd::max(peaks)) / Block::kLargestByte + 1, Block::kLargestMultiplier);
  }

  const Slots slots_;
  Ints in_first_[kBlockVectors];  // Masks of the activations in the block's first half.
};

}  // namespace

RoundedRows::RoundedRows(const Product& product, const Slots& slots, int group_size)
    : row_blocks_(product.depth() / kBlockSize),
      row_sums_(divide_up(product.depth() / group_size, kLanes)),
      blocks_(new Block[product.rows().size() * row_blocks_]),
      sums_(product.rows().size() * row_sums_),
      steps_(product.rows().size()) {
  const BlockRounder rounder(slots);
  const int groups = product.depth() / group_size, group_blocks = group_size / kBlockSize;
  auto round_row = [&](const Strip& strip, int64_t row) {
    const float* x = product.rows()[row].x;
    steps_[row] =
        largest_magnitude(x, product.depth()) / (Block::kLargestByte * Block::kLargestMultiplier);
    const float per_step = 1 / steps_[row];
    Block* block = &blocks_[strip.first * row_blocks_ + (row - strip.first)];
    GroupSums* sums = &sums_[strip.first * row_sums_ + (row - strip.first)];
    for (int group = 0; group < groups; group++) {
      for (int i = 0; i < group_blocks; i++, x += kBlockSize, block += strip.rows) {
        sums[group / kLanes * strip.rows][group % kLanes] += rounder.round(x, per_step, *block);
      }
    }
  };
  // A strip's rows are interleaved, so threads that shared one would fight over its cache lines.
  const std::vector<Strip>& strips = product.strips();
  const int64_t cost = 64 * divide_up(steps_.size(), strips.size()) * product.depth();
  parallel_for(strips.size(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
      for (int row = 0; row < strips[i].rows; row++) round_row(strips[i], strips[i].first + row);
    }
  });
}

}  // namespace exo::kernels
