#include "bridge/products.h"

#include "bridge/weights.h"
#include "mlx/ops.h"

namespace exo::operations {
namespace {

// The shape of a product of `x` with matrices of so many columns, whose leading axes are those of
// `stack`. Empty if those do not broadcast with the leading axes of `x`.
mx::Shape product_shape(const mx::array& x, int columns, const mx::array& stack) {
  if (x.ndim() == 1 && stack.ndim() > 2) return {};
  mx::Shape shape = x.shape();
  shape.back() = columns;
  for (int back = 3; back <= int(stack.ndim()); back++) {
    if (back > int(shape.size())) shape.insert(shape.begin(), 1);
    int& size = shape[shape.size() - back];
    if (size == 1) size = stack.shape(-back);
    if (stack.shape(-back) != 1 && stack.shape(-back) != size) return {};
  }
  return shape;
}

using Multiply = std::function<Work(const Tensors& in, const Tensor* choices, const Tensor& out)>;

// `inputs` begins with the activations and the weights. `indices` choose among the matrices. If
// `columns` is 0, the weights have a row for each.
MaybeArray defer_product(const char* name, Arrays inputs, int columns, const MaybeArray& indices,
                         Multiply multiply) {
  const size_t count = inputs.size();
  if (indices) {
    if (!mx::issubdtype(indices->dtype(), mx::integer) || indices->size() == 0) return {};
    if (inputs[0].ndim() < 2) return {};
    inputs.push_back(mx::expand_dims(mx::astype(*indices, mx::uint32), {-2, -1}));
  }
  auto shape = [=](const Arrays& in) {
    return product_shape(in[0], columns ? columns : in[1].shape(-2),
                         in[in.size() > count ? count : 1]);
  };
  if (shape(inputs).empty()) return {};
  auto prepare = [=](const Tensors& in, const Tensor& out) {
    return multiply(in, optional_input(in, count), out);
  };
  return defer({name, Kind::kProduct, shape, prepare}, std::move(inputs));
}

MaybeArray dense_product(const mx::array& x, const mx::array& weight, const MaybeArray& indices) {
  if (!is_activation(x) || !is_stack(weight) || !is_float(weight)) return {};
  if (weight.shape(-1) != x.shape(-1)) return {};

  auto multiply = [](const Tensors& in, const Tensor* choices, const Tensor& out) {
    return kernels::dense_matmul(in[0], in[1], choices, out);
  };
  return defer_product("ExoDenseMatmul", {x, weight}, 0, indices, multiply);
}

mx::array rounded(const mx::array& x) {
  auto prepare = [](const Tensors& in, const Tensor& out) { return kernels::round(in[0], out); };
  const int words = kernels::rounded_words(x.shape(-1));
  return defer({"ExoRound", Kind::kRows, with_width(words), prepare, mx::uint32, {double(words)}},
               {x});
}

MaybeArray integer_product(const mx::array& x, const Packed& weight, const MaybeArray& indices) {
  auto multiply = [scheme = weight.scheme](const Tensors& in, const Tensor* choices,
                                           const Tensor& out) {
    return kernels::integer_matmul(in[0], in[1], scheme, choices, out);
  };
  return defer_product("ExoQuantizedMatmul", {rounded(x), weight.panels()}, weight.scheme.columns,
                       indices, multiply);
}

}  // namespace

MaybeArray linear(const mx::array& x, const mx::array& weight) {
  return dense_product(x, weight, {});
}

MaybeArray matmul(const mx::array& a, const mx::array& b) {
  return operations::gather_mm(a, b, {}, {});
}

MaybeArray gather_mm(const mx::array& a, const mx::array& b, const MaybeArray& lhs_indices,
                     const MaybeArray& rhs_indices) {
  if (lhs_indices || !is_stack(b)) return {};
  // Models pass a transposed weight, so this gives back the stored one, and nothing is copied.
  return dense_product(a, mx::swapaxes(b, -1, -2), rhs_indices);
}

MaybeArray quantized_matmul(const mx::array& x, const mx::array& codes, const mx::array& scales,
                            const MaybeArray& biases, bool transpose, std::optional<int> group_size,
                            std::optional<int> bits, const std::string& mode) {
  return operations::gather_qmm(x, codes, scales, biases, {}, {}, transpose, group_size, bits, mode,
                                {});
}

MaybeArray gather_qmm(const mx::array& x, const mx::array& codes, const mx::array& scales,
                      const MaybeArray& biases, const MaybeArray& lhs_indices,
                      const MaybeArray& rhs_indices, bool transpose, std::optional<int> group_size,
                      std::optional<int> bits, const std::string& mode,
                      const MaybeArray& global_scale) {
  const Quantized weight = {codes, scales, biases, group_size, bits, mode};
  const std::optional<Scheme> scheme = scheme_of(weight);
  if (!scheme || lhs_indices || global_scale || !is_activation(x)) return {};

  if (!transpose) {
    // Only latent attention does this, with one small matrix for each head and many rows.
    if (rhs_indices) return {};
    if (scheme->integer()) return operations::matmul(x, dequantize(packed(weight, *scheme), {}));
    return operations::matmul(x, mx::dequantize(codes, scales, {}, scheme->group_size, scheme->bits,
                                                mode, {}, mx::float32));
  }
  if (scales.shape(-1) * scheme->group_size != x.shape(-1)) return {};
  if (scheme->integer()) return integer_product(x, packed(weight, *scheme), rhs_indices);

  auto multiply = [bits = scheme->bits](const Tensors& in, const Tensor* choices,
                                        const Tensor& out) {
    return kernels::minifloat_matmul(in[0], in[1], in[2], bits, choices, out);
  };
  return defer_product("ExoQuantizedMatmul", {x, codes, scales}, 0, rhs_indices, multiply);
}

}  // namespace exo::operations
