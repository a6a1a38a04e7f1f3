// Quantized weights, as MLX has them and as the integer product reads them.
#pragma once

#include <string>

#include "bridge/coverage.h"
#include "kernels/kernels.h"

namespace exo::operations {

// As MLX's functions take them.
struct Quantized {
  const mx::array& codes;
  const mx::array& scales;
  const MaybeArray& biases;
  std::optional<int> group_size;
  std::optional<int> bits;
  const std::string& mode;
};

// How a quantized matrix is encoded.
struct Scheme {
  std::string mode;
  int bits;
  int group_size;

  bool affine() const { return mode == "affine"; }
  bool integer() const { return affine() || mode == "mxfp4"; }
};

inline bool is_stack(const mx::array& a) { return a.ndim() >= 2 && a.size() > 0; }

// Empty unless the arrays are a valid stack of matrices.
std::optional<Scheme> scheme_of(const Quantized& weight);

struct Packed {
  mx::array stored;
  kernels::Quantization scheme;
  int first_panel = 0;

  mx::array panels() const;
};

// For an integer scheme. It costs nothing if the arrays came from `pack`.
Packed packed(const Quantized& weight, const Scheme& scheme);

// The rows with these ids, or all of them, as float32.
mx::array dequantize(const Packed& weight, const MaybeArray& ids);

// Lazy equals of the codes, scales and any biases, which take no memory unless they are evaluated.
// The operations here look through them, to one packed array.
std::optional<Arrays> pack(const mx::array& codes, const mx::array& scales,
                           const MaybeArray& biases, int group_size, int bits,
                           const std::string& mode);

// What has to be evaluated for a parameter to be in memory.
mx::array stored(const mx::array& parameter);

// Rows of a matrix that `pack` gave.
MaybeArray embed(const mx::array& ids, const mx::array& codes, const mx::array& scales,
                 const MaybeArray& biases, int group_size, int bits, const std::string& mode);

}  // namespace exo::operations
