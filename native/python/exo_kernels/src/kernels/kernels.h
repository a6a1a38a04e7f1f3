// The kernels. Activations are float32, no tensor is empty, and `out` is contiguous.
//
// Each output row is computed by one fixed sequence of operations on its own inputs. It does not
// depend on the thread count, on the other rows of the batch, or on where a prompt was cut.
#pragma once

#include "tensor.h"

namespace exo::kernels {

// The products compute out = x @ weight.T. A weight may be a stack of matrices, whose leading axes
// broadcast with those of x. Unless `choices` is null, its leading axes do so in their place: it is
// [..., 1, 1], and holds indices into the flattened stack. An index beyond it takes the last.

// For a weight of any float type.
void dense_matmul(const Tensor& x, const Tensor& weight, const Tensor* choices, const Tensor& out);

// In MLX's affine format, an element is scale * code + bias with its group's pair, both of one
// float type. The other formats have no biases, and a byte for each scale.
struct QuantizedWeight {
  const Tensor& codes;
  const Tensor& scales;
  const Tensor* biases;
  int bits;
  int group_size;
};

// For the affine format and mxfp4. It rounds x as rounding.h describes.
void integer_matmul(const Tensor& x, const QuantizedWeight& weight, const Tensor* choices,
                    const Tensor& out);

// For mxfp8 and nvfp4.
void minifloat_matmul(const Tensor& x, const QuantizedWeight& weight, const Tensor* choices,
                      const Tensor& out);

struct AttentionInputs {
  const Tensor& queries;  // [batch, head, query, width]
  const Tensor& keys;     // [batch, KV head, key, width], of any float type.
  const Tensor& values;   // [batch, KV head, key, value width], of the same type.
  const Tensor* mask;     // [batch, head, query, key], boolean or additive float32; or null.
  const Tensor* sinks;    // [head]; or null.
  bool causal;            // The last query lines up with the last key.
  float scale;
};

// Both widths are multiples of simd::kLanes. `out` is [batch, query, head, value width].
void attention(const AttentionInputs& in, const Tensor& out);

// `weight` may be null.
void rms_norm(const Tensor& x, const Tensor* weight, float epsilon, const Tensor& out);

struct Rotation {
  int dims;               // How much of each row turns.
  bool interleaved;       // Pairs are neighbours, not one element from each half.
  float scale;            // Multiplies positions.
  float base;             // Gives the periods when those are null.
  const Tensor* periods;  // Positions per radian, for each pair.
};

// `x` is [batch, ..., position, width]. `offsets` holds one first position, or one per sequence.
void rope(const Tensor& x, const Tensor& offsets, const Rotation& rotation, const Tensor& out);

// Rounds to float16. What lies beyond its range becomes its largest number.
void to_float16(const Tensor& x, const Tensor& out);

// For any type. The rows of `x` may be scattered, and `out` may be a view.
void copy(const Tensor& x, const Tensor& out);

// Joins `parts` along the last axis but one.
void concatenate(const std::vector<Tensor>& parts, const Tensor& out);

// out = silu(gate) * x.
void swiglu(const Tensor& gate, const Tensor& x, const Tensor& out);

// The fields of the runner's SamplingParams that act on a row's final scores.
struct Sampling {
  double min_p;
  int top_k;
  double top_p;
  double temperature;
  double draw;
};

// A token for each row, as int32: -1 if its best score is not finite. Ties go to the lowest ids.
void sample(const Tensor& scores, const std::vector<Sampling>& rows, const Tensor& out);

// Minus infinity for each score whose bit in `allowed` is clear, least significant first.
void mask_scores(const Tensor& scores, const Tensor& allowed, const Tensor& out);

}  // namespace exo::kernels
