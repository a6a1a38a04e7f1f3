// Rounds activations for the integer product.
//
// An activation becomes step * multiplier * byte. A row has one step, and every 16 activations
// have their own multiplier, so an outlier costs only those the precision of their bytes.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "kernels/product.h"
#include "simd/simd.h"

namespace exo::kernels {

// Where in a Block each of its activations goes.
using Slots = std::array<uint8_t, simd::kBlockSize>;

// The sums of eight groups, in steps. Groups beyond the end of a row have zeros.
using GroupSums = simd::PerLane<float>;

class RoundedRows {
 public:
  RoundedRows(const Product& product, const Slots& slots, int group_size);

  // By block, then by row of the strip.
  const simd::Block* blocks(const Strip& strip) const {
    return &blocks_[strip.first * row_blocks_];
  }

  // Likewise by place in the row, then by row.
  const GroupSums* sums(const Strip& strip) const { return &sums_[strip.first * row_sums_]; }

  // By row. A step is NaN or infinite if one of the row's activations is.
  const float* steps(const Strip& strip) const { return &steps_[strip.first]; }

 private:
  int row_blocks_;
  int row_sums_;
  std::unique_ptr<simd::Block[]> blocks_;
  std::vector<GroupSums> sums_;
  std::vector<float> steps_;
};

}  // namespace exo::kernels
