// Reads the scales and biases of a tile, so that each lane holds those of one column.
#pragma once

#include "kernels/kernels.h"
#include "kernels/product.h"
#include "simd/simd.h"

namespace exo::kernels {

// Those of eight groups. Groups beyond the end of a row have zeros.
struct Factors {
  simd::PerLane<simd::Floats> scales;
  simd::PerLane<simd::Floats> biases;
};

// Serves every format and every type of scale, so that kernels need no instantiation for each.
class FactorReader {
 public:
  FactorReader(const QuantizedWeight& weight, int64_t matrix);

  int groups() const { return groups_; }

  void move_to(Columns tile) {
    scale_rows_ = scales_.rows<simd::kLanes>(tile);
    bias_rows_ = biases_.rows<simd::kLanes>(tile);
  }

  void read(int first_group, Factors& out) const;

 private:
  Type type_;
  int groups_;
  Matrix scales_;
  Matrix biases_;  // The scales again, for a format without biases.
  simd::Rows scale_rows_;
  simd::Rows bias_rows_;
};

}  // namespace exo::kernels
