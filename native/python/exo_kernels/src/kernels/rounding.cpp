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

// Compares the bits as integers, since that ranks NaN above every number.
float largest_magnitude(const float* x, int count) {
  Ints peaks{};
  for (int i = 0; i < count; i += kLanes)
    peaks = simd::max(peaks, Ints(simd::abs(simd::load(x + i))));
  int32_t peak = std::bit_cast<int32_t>(1e-30f);  // A step's inverse has to be finite.
  for (int lane = 0; lane < kLanes; lane++) peak = std::max<int32_t>(peak, peaks[lane]);
  return std::bit_cast<float>(peak);
}

// Up to eight neighbouring blocks of a row, one in each lane.
using BySlot = std::array<Floats, kBlockSize>;

BySlot load_blocks(const float* x, int count, const Slots& slots, float per_step) {
  BySlot steps;
  for (int start = 0; start < kBlockSize; start += kLanes) {
    simd::PerLane<Floats> by_block;
    for (int i = 0; i < kLanes; i++) {
      by_block[i] = simd::load(x + std::min(i, count - 1) * kBlockSize + start) * per_step;
    }
    const simd::PerLane<Floats> by_place = simd::transpose(by_block);
    for (int i = 0; i < kLanes; i++) steps[slots[start + i]] = by_place[i];
  }
  return steps;
}

// The least multiplier, or the one after it, with which a byte reaches `peak`.
Ints multiplier_for(Floats peak) {
  const Ints multiplier = simd::round(peak / float{Block::kLargestByte} + 0.5f);
  const Ints largest = Ints{} + Block::kLargestMultiplier;
  return simd::select(multiplier > largest, largest, simd::max(multiplier, Ints{} + 1));
}

// Writes `count` blocks, `stride` apart, and returns the sum of each in steps.
Floats round_blocks(const BySlot& steps, int count, Block* blocks, int stride) {
  Floats peaks[2]{};
#pragma GCC unroll 32
  for (int slot = 0; slot < kBlockSize; slot++) {
    Floats& peak = peaks[simd::half_of(slot)];
    peak = simd::max(simd::abs(steps[slot]), peak);
  }
  const Ints multipliers[] = {multiplier_for(peaks[0]), multiplier_for(peaks[1])};
  const Floats inverses[] = {1.0f / simd::to_floats(multipliers[0]),
                             1.0f / simd::to_floats(multipliers[1])};

  Ints sums[2]{};
  simd::PerLane<Floats> words{};
#pragma GCC unroll 32
  for (int slot = 0; slot < kBlockSize; slot++) {
    const Ints bytes = simd::round(steps[slot] * inverses[simd::half_of(slot)]);
    sums[simd::half_of(slot)] += bytes;
    words[slot / 4] = Floats(Ints(words[slot / 4]) | (bytes & 0xff) << (slot % 4 * 8));
  }
  const simd::PerLane<Floats> by_block = simd::transpose(words);
  for (int i = 0; i < count; i++, blocks += stride) {
    std::memcpy(blocks->bytes, &by_block[i], kBlockSize);
    for (int half = 0; half < 2; half++) blocks->multipliers[half] = multipliers[half][i];
  }
  return simd::to_floats(sums[0] * multipliers[0] + sums[1] * multipliers[1]);
}

}  // namespace

RoundedRows::RoundedRows(const Product& product, const Slots& slots, int group_size)
    : row_blocks_(product.depth() / kBlockSize),
      row_sums_(divide_up(product.depth() / group_size, kLanes)),
      blocks_(new Block[product.rows().size() * row_blocks_]),
      sums_(product.rows().size() * row_sums_),
      steps_(product.rows().size()) {
  const int group_shift = std::countr_zero(unsigned(group_size / kBlockSize));
  auto round_row = [&](const Strip& strip, int64_t row) {
    const float* x = product.rows()[row].x;
    steps_[row] =
        largest_magnitude(x, product.depth()) / (Block::kLargestByte * Block::kLargestMultiplier);
    const float per_step = 1 / steps_[row];
    Block* blocks = &blocks_[strip.first * row_blocks_ + (row - strip.first)];
    GroupSums* sums = &sums_[strip.first * row_sums_ + (row - strip.first)];
    for (int first = 0; first < row_blocks_; first += kLanes) {
      const int count = std::min(kLanes, row_blocks_ - first);
      const BySlot steps = load_blocks(x + first * kBlockSize, count, slots, per_step);
      const Floats totals = round_blocks(steps, count, blocks + first * strip.rows, strip.rows);
      for (int i = 0; i < count; i++) {
        const int group = (first + i) >> group_shift;
        sums[group / kLanes * strip.rows][group % kLanes] += totals[i];
      }
    }
  };
  // A strip's rows are interleaved, so threads that shared one would fight over its cache lines.
  const std::vector<Strip>& strips = product.strips();
  const int64_t cost = 32 * divide_up(steps_.size(), strips.size()) * product.depth();
  parallel_for(strips.size(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
      for (int row = 0; row < strips[i].rows; row++) round_row(strips[i], strips[i].first + row);
    }
  });
}

}  // namespace exo::kernels
