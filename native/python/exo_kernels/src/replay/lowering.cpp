#include "replay/lowering.h"

#include <algorithm>
#include <string_view>

#include "bridge/operations.h"
#include "kernels/kernels.h"
#include "mlx/ops.h"
#include "mlx/primitives.h"

namespace exo::replay {
namespace {

using operations::MaybeArray;

template <typename Primitive>
auto state_of(const mx::array& node) {
  return static_cast<const Primitive&>(node.primitive()).state();
}

bool is_float32(const mx::array& a) { return a.dtype() == mx::float32; }

bool is_index(const mx::array& a) { return a.dtype() == mx::int32 || a.dtype() == mx::uint32; }

mx::array like(const mx::array& node, Kind kind, Arrays inputs, auto prepare) {
  return defer({"ExoLowered", kind, fixed(node.shape()), prepare, node.dtype()}, std::move(inputs));
}

// Models write x**2 and x**3.
MaybeArray lower_power(const mx::array& base, mx::array exponent) {
  if (exponent.has_primitive() && exponent.primitive().name() == std::string_view("Broadcast")) {
    exponent = mx::array(exponent.inputs()[0]);
  }
  if (exponent.size() != 1 || !exponent.is_available()) return {};
  const float power = *exponent.data<float>();
  return operations::elementwise(power == 2 ? "Square" : power == 3 ? "Cube" : "", {base});
}

// table[indices]
MaybeArray lower_gather(const mx::array& node) {
  const auto [axes, sizes] = state_of<mx::Gather>(node);
  const Arrays& in = node.inputs();
  if (axes != std::vector{0} || sizes[0] != 1 || !is_index(in[1])) return {};
  if (!std::equal(sizes.begin() + 1, sizes.end(), in[0].shape().begin() + 1)) return {};
  const mx::array table = mx::reshape(in[0], {in[0].shape(0), -1});
  mx::Shape shape = in[1].shape();
  shape.push_back(table.shape(1));
  auto prepare = [](const Tensors& in, const Tensor& out) {
    return kernels::take_rows(in[0], in[1], out);
  };
  return mx::reshape(defer({"ExoLowered", Kind::kOther, fixed(shape), prepare, node.dtype()},
                           {table, mx::expand_dims(in[1], -1)}),
                     node.shape());
}

MaybeArray lower_arithmetic(const mx::array& node, std::string_view name) {
  const Arrays& in = node.inputs();
  const int last = int(in[0].ndim()) - 1;
  if (name == "Power") return lower_power(in[0], in[1]);
  if (name == "Softmax") {
    return like(node, Kind::kRows, in,
                [](const Tensors& in, const Tensor& out) { return kernels::softmax(in[0], out); });
  }
  if (name == "Sum") {
    const std::vector<int> axes = state_of<mx::Reduce>(node).second;
    if (axes.size() != 1) return {};
    return like(node, Kind::kRows, in, [axis = axes[0]](const Tensors& in, const Tensor& out) {
      return kernels::sum(in[0], axis, out);
    });
  }
  if (name == "ArgPartition") {
    const auto [kth, axis] = state_of<mx::ArgPartition>(node);
    if (axis != last) return {};
    return like(node, Kind::kRows, in, [kth](const Tensors& in, const Tensor& out) {
      return kernels::argpartition(in[0], kth, out);
    });
  }
  return operations::elementwise(std::string(name), in);
}

}  // namespace

MaybeArray lower(const mx::array& node) {
  const Arrays& in = node.inputs();
  if (in.empty() || !node.siblings().empty()) return {};
  if (std::ranges::any_of(in, [](const mx::array& a) { return a.size() == 0; })) return {};
  const std::string_view name = node.primitive().name();

  if (name == "Concatenate") return operations::join(in, state_of<mx::Concatenate>(node));
  if (name == "Gather") return lower_gather(node);
  if (name == "GatherAxis") {
    if (state_of<mx::GatherAxis>(node) != int(node.ndim()) - 1) return {};
    if (node.itemsize() != 4 || !is_index(in[1])) return {};
    return like(node, Kind::kRows, in, [](const Tensors& in, const Tensor& out) {
      return kernels::take_along_rows(in[0], in[1], out);
    });
  }
  if (name == "AsType" && is_float32(node) && operations::is_float(in[0])) {
    return operations::convert(in[0], mx::float32);
  }
  if (name == "Select" && is_float32(node)) return operations::elementwise("Select", in);
  return std::ranges::all_of(in, is_float32) ? lower_arithmetic(node, name) : MaybeArray{};
}

}  // namespace exo::replay
