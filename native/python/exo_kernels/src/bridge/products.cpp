#include "bridge/products.h"

#include "kernels/kernels.h"
#include "mlx/ops.h"

namespace exo::operations {
namespace {

// How a quantized matrix is encoded.
struct Scheme {
  std::string mode;
  int bits;
  int group_size;

  bool affine() const { return mode == "affine"; }
};

// Fills in MLX's defaults. Empty for a scheme that MLX does not have.
std::optional<Scheme> find_scheme(const std::string& mode, std::optional<int> bits,
                                  std::optional<int> group_size) {
  if (mode == "affine") {
    const int width = bits.value_or(4), group = group_size.value_or(64);
    if (width < 1 || width == 7 || width > 8) return {};
    if (group != 32 && group != 64 && group != 128) return {};
    return Scheme{mode, width, group};
  }
  for (const Scheme& scheme : {Scheme{"mxfp4", 4, 32}, {"mxfp8", 8, 32}, {"nvfp4", 4, 16}}) {
    if (mode == scheme.mode && bits.value_or(scheme.bits) == scheme.bits &&
        group_size.value_or(scheme.group_size) == scheme.group_size) {
      return scheme;
    }
  }
  return {};
}

bool is_stack(const mx::array& a) { return a.ndim() >= 2 && a.size() > 0; }

bool encodes_stack(const Scheme& scheme, const mx::array& codes, const mx::array& scales,
                   const MaybeArray& biases) {
  if (!is_stack(codes) || codes.dtype() != mx::uint32) return false;
  const int64_t row_bits = int64_t{32} * codes.shape(-1);
  const int group_bits = scheme.group_size * scheme.bits;
  mx::Shape groups = codes.shape();
  groups.back() = row_bits / group_bits;
  if (row_bits % group_bits != 0 || scales.shape() != groups) return false;
  if (!scheme.affine()) return scales.dtype() == mx::uint8 && !biases;
  return is_float(scales) && biases && biases->dtype() == scales.dtype() &&
         biases->shape() == groups;
}

// The shape of the product of `x` with `weight`, whose leading axes `stack` stands in for. Empty
// if those do not broadcast with the leading axes of `x`.
mx::Shape product_shape(const mx::array& x, const mx::array& weight, const mx::array& stack) {
  if (x.ndim() == 1 && stack.ndim() > 2) return {};
  mx::Shape shape = x.shape();
  shape.back() = weight.shape(-2);
  for (int back = 3; back <= int(stack.ndim()); back++) {
    if (back > int(shape.size())) shape.insert(shape.begin(), 1);
    int& size = shape[shape.size() - back];
    if (size == 1) size = stack.shape(-back);
    if (stack.shape(-back) != 1 && stack.shape(-back) != size) return {};
  }
  return shape;
}

using RunProduct = std::function<void(const Tensors& in, const Tensor* choices, const Tensor& out)>;

// `inputs` begins with the activations and the weights. `indices` choose among the matrices.
MaybeArray defer_product(const char* name, Arrays inputs, const MaybeArray& indices,
                         RunProduct run) {
  Kernel kernel = {name, [](const Arrays& in) { return product_shape(in[0], in[1], in[1]); },
                   [run, count = inputs.size()](const Tensors& in, const Tensor& out) {
                     run(in, optional_input(in, count), out);
                   }};
  if (indices) {
    if (!mx::issubdtype(indices->dtype(), mx::integer) || indices->size() == 0) return {};
    if (inputs[0].ndim() < 2) return {};
    inputs.push_back(mx::expand_dims(mx::astype(*indices, mx::uint32), {-2, -1}));
    kernel.output_shape = [](const Arrays& in) { return product_shape(in[0], in[1], in.back()); };
  }
  if (kernel.output_shape(inputs).empty()) return {};
  return defer(std::move(kernel), std::move(inputs));
}

MaybeArray dense_product(const mx::array& x, const mx::array& weight, const MaybeArray& indices) {
  if (!is_activation(x) || !is_stack(weight) || !is_float(weight)) return {};
  if (weight.shape(-1) != x.shape(-1)) return {};

  auto run = [](const Tensors& in, const Tensor* choices, const Tensor& out) {
    kernels::dense_matmul(in[0], in[1], choices, out);
  };
  return defer_product("ExoDenseMatmul", {x, weight}, indices, run);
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
  const std::optional<Scheme> scheme = find_scheme(mode, bits, group_size);
  if (lhs_indices || global_scale || !is_activation(x)) return {};
  if (!scheme || !encodes_stack(*scheme, codes, scales, biases)) return {};

  if (!transpose) {
    // Only latent attention does this, with one small matrix for each head and many rows.
    if (rhs_indices) return {};
    auto wide = [&](const mx::array& a) { return biases ? mx::astype(a, mx::float32) : a; };
    return operations::matmul(
        x, mx::dequantize(codes, wide(scales), biases ? wide(*biases) : biases, scheme->group_size,
                          scheme->bits, mode, {}, mx::float32));
  }
  if (scales.shape(-1) * scheme->group_size != x.shape(-1)) return {};

  Arrays inputs = {x, codes, scales};
  if (biases) inputs.push_back(*biases);
  const bool affine = scheme->affine();
  const auto multiply =
      affine || mode == "mxfp4" ? kernels::integer_matmul : kernels::minifloat_matmul;
  auto run = [=, bits = scheme->bits, group = scheme->group_size](
                 const Tensors& in, const Tensor* choices, const Tensor& out) {
    multiply(in[0], {in[1], in[2], affine ? &in[3] : nullptr, bits, group}, choices, out);
  };
  return defer_product("ExoQuantizedMatmul", std::move(inputs), rhs_indices, run);
}

}  // namespace exo::operations
