#include "bridge/operations.h"

#include "kernels/kernels.h"
#include "mlx/ops.h"

namespace exo::operations {
namespace {

bool is_float_vector(const mx::array& a, int length) {
  return is_float(a) && a.shape() == mx::Shape{length};
}

bool broadcasts_to(const mx::array& a, const mx::Shape& shape) {
  if (a.ndim() > shape.size()) return false;
  for (int back = 1; back <= int(a.ndim()); back++) {
    if (a.shape(-back) != 1 && a.shape(-back) != shape[shape.size() - back]) return false;
  }
  return true;
}

mx::Shape shape_of_first(const Arrays& in) { return in[0].shape(); }

mx::Shape shape_of_attention(const Arrays& in) {
  return {in[0].shape(0), in[0].shape(2), in[0].shape(1), in[2].shape(3)};
}

mx::Shape shape_of_concatenation(const Arrays& in) {
  mx::Shape shape = in[0].shape();
  for (size_t i = 1; i < in.size(); i++) shape[2] += in[i].shape(2);
  return shape;
}

bool covers_heads(const mx::array& queries, const mx::array& keys, const mx::array& values) {
  for (const mx::array* a : {&queries, &keys, &values}) {
    if (!is_float(*a) || a->ndim() != 4 || a->size() == 0) return false;
    if (a->shape(0) != queries.shape(0) || a->shape(3) % simd::kLanes != 0) return false;
  }
  return queries.shape(1) % keys.shape(1) == 0 && queries.shape(3) == keys.shape(3) &&
         keys.shape(1) == values.shape(1) && keys.shape(2) == values.shape(2);
}

}  // namespace

MaybeArray attention(const mx::array& queries, const mx::array& keys, const mx::array& values,
                     float scale, const Mask& mask, const MaybeArray& sinks) {
  if (!is_activation(queries) || !covers_heads(queries, keys, values)) return {};
  if (sinks && !is_float_vector(*sinks, queries.shape(1))) return {};
  const mx::Dtype cache_type = mx::promote_types(keys.dtype(), values.dtype());
  Arrays inputs = {queries, mx::astype(keys, cache_type), mx::astype(values, cache_type)};
  const auto* named = std::get_if<std::string>(&mask);
  if (named && (*named != "causal" || queries.shape(2) > keys.shape(2))) return {};
  if (const auto* given = std::get_if<mx::array>(&mask)) {
    mx::Shape scores = {queries.shape(0), queries.shape(1), queries.shape(2), keys.shape(2)};
    bool boolean = given->dtype() == mx::bool_;
    if (!(boolean || is_float(*given)) || !broadcasts_to(*given, scores)) return {};
    inputs.push_back(mx::broadcast_to(boolean ? *given : mx::astype(*given, mx::float32), scores));
  }
  const bool masked = inputs.size() > 3;
  if (sinks) inputs.push_back(mx::astype(*sinks, mx::float32));

  auto run = [scale, masked, causal = named != nullptr](const Tensors& in, const Tensor& out) {
    const Tensor* mask = masked ? &in[3] : nullptr;
    kernels::attention({in[0], in[1], in[2], mask, optional_input(in, 3 + masked), causal, scale},
                       out);
  };
  // Models undo this transposition to join the heads, which then needs no copy.
  return mx::swapaxes(defer({"ExoAttention", shape_of_attention, run}, std::move(inputs)), 1, 2);
}

MaybeArray rms_norm(const mx::array& x, const MaybeArray& weight, float epsilon) {
  if (!is_activation(x) || (weight && !is_float_vector(*weight, x.shape(-1)))) return {};
  Arrays inputs = {x};
  if (weight) inputs.push_back(mx::astype(*weight, mx::float32));

  auto run = [epsilon](const Tensors& in, const Tensor& out) {
    kernels::rms_norm(in[0], optional_input(in, 1), epsilon, out);
  };
  return defer({"ExoRmsNorm", shape_of_first, run}, std::move(inputs));
}

MaybeArray rope(const mx::array& x, int dims, bool traditional, std::optional<float> base,
                float scale, const Offset& offset, const MaybeArray& freqs) {
  if (!is_activation(x) || x.ndim() < 3 || dims <= 0 || dims % 2 != 0 || dims > x.shape(-1)) {
    return {};
  }
  if (freqs ? base || !is_float_vector(*freqs, dims / 2) : !base) return {};
  mx::array offsets = std::holds_alternative<int>(offset) ? mx::array({std::get<int>(offset)})
                                                          : std::get<mx::array>(offset);
  if (!mx::issubdtype(offsets.dtype(), mx::integer) || !broadcasts_to(offsets, {x.shape(0)})) {
    return {};
  }
  Arrays inputs = {x, mx::atleast_1d(mx::astype(offsets, mx::int32))};
  if (freqs) inputs.push_back(mx::astype(*freqs, mx::float32));

  auto run = [=](const Tensors& in, const Tensor& out) {
    kernels::Rotation rotation{dims, traditional, scale, base.value_or(0), optional_input(in, 2)};
    kernels::rope(in[0], in[1], rotation, out);
  };
  return defer({"ExoRope", shape_of_first, run}, std::move(inputs));
}

MaybeArray swiglu(const mx::array& gate, const mx::array& x) {
  if (!is_activation(gate) || !is_activation(x) || gate.shape() != x.shape()) return {};

  auto run = [](const Tensors& in, const Tensor& out) { kernels::swiglu(in[0], in[1], out); };
  return defer({"ExoSwiglu", shape_of_first, run}, {gate, x});
}

MaybeArray to_float16(const mx::array& x) {
  if (!is_activation(x)) return {};

  auto run = [](const Tensors& in, const Tensor& out) { kernels::to_float16(in[0], out); };
  return defer({"ExoToFloat16", shape_of_first, run, mx::float16}, {x});
}

MaybeArray concatenate(const Arrays& parts, int axis) {
  if (!on_cpu() || parts.size() < 2 || (axis != 2 && axis != -2)) return {};
  for (const mx::array& part : parts) {
    if (part.dtype() != mx::float16 || part.ndim() != 4 || part.size() == 0) return {};
    for (int other : {0, 1, 3}) {
      if (part.shape(other) != parts[0].shape(other)) return {};
    }
  }
  return defer({"ExoConcatenate", shape_of_concatenation, kernels::concatenate, mx::float16},
               parts);
}

MaybeArray aligned(const mx::array& weight) {
  const bool readable =
      is_float(weight) || weight.dtype() == mx::uint32 || weight.dtype() == mx::uint8;
  if (!on_cpu() || !readable || weight.ndim() < 2 || weight.size() == 0) return {};

  auto run = [](const Tensors& in, const Tensor& out) { kernels::copy(in[0], out); };
  return defer({"ExoAligned", shape_of_first, run, weight.dtype()}, {weight});
}

mx::array sample(const mx::array& scores, const std::vector<SamplingRow>& rows) {
  if (!is_activation(scores) || scores.ndim() != 2 || scores.shape(0) != int(rows.size())) {
    throw std::invalid_argument("sample takes a row of float32 scores for each set of parameters");
  }
  std::vector<kernels::Sampling> samplings;
  for (auto [min_p, top_k, top_p, temperature, draw] : rows) {
    if (!(min_p <= 1 && top_p >= 0 && temperature >= 0 && draw >= 0)) {
      throw std::invalid_argument("a sampling parameter is out of range");
    }
    samplings.push_back({min_p, top_k, top_p, temperature, draw});
  }
  auto shape = [](const Arrays& in) { return mx::Shape{in[0].shape(0)}; };
  auto run = [=](const Tensors& in, const Tensor& out) { kernels::sample(in[0], samplings, out); };
  return defer({"ExoSample", shape, run, mx::int32}, {scores});
}

mx::array mask_scores(const mx::array& scores, const mx::array& allowed) {
  if (!is_activation(scores) || scores.ndim() != 2 || allowed.dtype() != mx::uint8 ||
      allowed.shape() != mx::Shape{scores.shape(0), int(divide_up(scores.shape(1), 8))}) {
    throw std::invalid_argument("mask_scores takes rows of float32 scores, and a bit for each");
  }
  auto run = [](const Tensors& in, const Tensor& out) { kernels::mask_scores(in[0], in[1], out); };
  return defer({"ExoMaskScores", shape_of_first, run}, {scores, allowed});
}

}  // namespace exo::operations
