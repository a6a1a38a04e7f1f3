#include "bridge/weights.h"

#include "mlx/ops.h"
#include "mlx/primitives.h"

namespace exo::operations {
namespace {

// The detail of a node that unpacks one of MLX's arrays.
struct Unpacked {
  kernels::Quantization scheme;
  int part;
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

// The packed matrix that `array` is the given part of. It may be a run of whole panels.
std::optional<Packed> source_of(const mx::array& array, int part) {
  if (const auto* unpacked = detail_of<Unpacked>(array); unpacked && unpacked->part == part) {
    return Packed{array.inputs()[0], unpacked->scheme};
  }
  if (array.ndim() != 2 || !array.has_primitive() || array.inputs().empty()) return {};
  if (array.primitive().name() != std::string_view("Slice")) return {};
  const auto [starts, ends, steps] = static_cast<const mx::Slice&>(array.primitive()).state();
  const int panel = kernels::panel_columns();
  const mx::array& all = array.inputs()[0];
  std::optional<Packed> source = source_of(all, part);
  if (!source || array.shape(1) != all.shape(1) || steps != mx::Shape{1, 1} || starts[0] % panel)
    return {};
  source->scheme.columns = array.shape(0);
  source->first_panel += starts[0] / panel;
  return source;
}

}  // namespace

std::optional<Scheme> scheme_of(const Quantized& weight) {
  const auto scheme = find_scheme(weight.mode, weight.bits, weight.group_size);
  return scheme && encodes_stack(*scheme, weight.codes, weight.scales, weight.biases)
             ? scheme
             : std::nullopt;
}

mx::array Packed::panels() const {
  const int count = divide_up(scheme.columns, kernels::panel_columns());
  if (count == stored.shape(-2)) return stored;
  return mx::slice(stored, {first_panel, 0}, {first_panel + count, stored.shape(1)});
}

Packed packed(const Quantized& weight, const Scheme& scheme) {
  Arrays parts = {weight.codes, weight.scales};
  if (weight.biases) parts.push_back(*weight.biases);
  if (const auto found = source_of(weight.codes, 0); found && found->scheme.bits == scheme.bits) {
    bool same = true;
    for (int part = 1; part < std::ssize(parts); part++) {
      const auto other = source_of(parts[part], part);
      same &= other && other->stored.id() == found->stored.id() &&
              other->first_panel == found->first_panel;
    }
    if (same) return *found;
  }

  const kernels::Quantization layout = {weight.codes.shape(-2),
                                        weight.scales.shape(-1) * scheme.group_size, scheme.bits,
                                        scheme.group_size, type_of(weight.scales.dtype())};
  mx::Shape shape = weight.codes.shape();
  shape.back() = kernels::panel_words(layout);
  shape[shape.size() - 2] = divide_up(layout.columns, kernels::panel_columns());
  auto prepare = [layout](const Tensors& in, const Tensor& out) {
    return kernels::pack(in, layout, out);
  };
  return {defer({"ExoPack", Kind::kOther, fixed(shape), prepare, mx::uint32}, parts), layout};
}

mx::array dequantize(const Packed& weight, const MaybeArray& ids) {
  Arrays inputs = {weight.panels()};
  mx::Shape shape = weight.stored.shape();
  shape[shape.size() - 2] = weight.scheme.columns;
  if (ids) {
    inputs.push_back(mx::expand_dims(mx::astype(*ids, mx::int32), -1));
    shape = inputs[1].shape();
  }
  shape.back() = weight.scheme.depth;
  auto prepare = [scheme = weight.scheme](const Tensors& in, const Tensor& out) {
    return kernels::dequantize(in[0], scheme, optional_input(in, 1), out);
  };
  return defer({"ExoDequantize", Kind::kOther, fixed(shape), prepare}, std::move(inputs));
}

std::optional<Arrays> pack(const mx::array& codes, const mx::array& scales,
                           const MaybeArray& biases, int group_size, int bits,
                           const std::string& mode) {
  const Quantized weight = {codes, scales, biases, group_size, bits, mode};
  const std::optional<Scheme> scheme = scheme_of(weight);
  if (!on_cpu() || !scheme || !scheme->integer()) return {};
  const Packed source = packed(weight, *scheme);
  const mx::array panels = source.panels();
  Arrays parts = {codes, scales};
  if (biases) parts.push_back(*biases);
  for (int part = 0; part < std::ssize(parts); part++) {
    auto prepare = [scheme = source.scheme, part](const Tensors& in, const Tensor& out) {
      return kernels::unpack(in[0], scheme, part, out);
    };
    Kernel kernel = {"ExoUnpack", Kind::kOther, fixed(parts[part].shape()), prepare,
                     parts[part].dtype()};
    kernel.detail = Unpacked{source.scheme, part};
    parts[part] = defer(std::move(kernel), {panels});
  }
  return parts;
}

mx::array stored(const mx::array& parameter) {
  return detail_of<Unpacked>(parameter) ? parameter.inputs()[0] : parameter;
}

MaybeArray embed(const mx::array& ids, const mx::array& codes, const mx::array& scales,
                 const MaybeArray& biases, int group_size, int bits, const std::string& mode) {
  const Quantized weight = {codes, scales, biases, group_size, bits, mode};
  const std::optional<Scheme> scheme = scheme_of(weight);
  if (!on_cpu() || !scheme || !detail_of<Unpacked>(codes) || codes.ndim() != 2) return {};
  if (!mx::issubdtype(ids.dtype(), mx::integer) || ids.size() == 0) return {};
  return dequantize(packed(weight, *scheme), ids);
}

}  // namespace exo::operations
