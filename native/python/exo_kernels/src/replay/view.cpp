#include "replay/view.h"

#include <string_view>

#include "mlx/backend/common/utils.h"
#include "mlx/primitives.h"

namespace exo::replay {
namespace {

// Gives up where a new axis would span two old ones that are not neighbours in memory.
std::optional<View> reshaped(const View& in, View out) {
  int old_axis = in.shape.size() - 1;
  int64_t left = 1, stride = 1;  // Of the run of memory that is being handed out.
  for (int axis = out.shape.size() - 1; axis >= 0; axis--) {
    while (left % out.shape[axis] != 0) {
      const int size = in.shape[old_axis];
      const int64_t step = in.strides[old_axis--];
      if (size == 1) continue;
      if (left == 1) stride = step;
      if (step != stride * left) return {};
      left *= size;
    }
    out.strides[axis] = stride;
    stride *= out.shape[axis];
    left /= out.shape[axis];
  }
  return out;
}

template <typename Primitive>
auto state_of(const mx::array& node) {
  return static_cast<const Primitive&>(node.primitive()).state();
}

}  // namespace

View View::dense(int buffer, const mx::array& like) {
  return {buffer, like.dtype(), like.shape(), mx::make_contiguous_strides(like.shape())};
}

int64_t View::extent(size_t first) const {
  int64_t last = 0;
  for (size_t axis = first; axis < shape.size(); axis++) {
    if (shape[axis] == 0) return 0;
    last += (shape[axis] - 1) * strides[axis];
  }
  return last + 1;
}

bool View::is_dense() const { return std::get<1>(mx::check_contiguity(shape, strides)); }

std::optional<View> view_for(const mx::array& node, View in) {
  if (node.dtype() != in.type) return {};
  const std::string_view name = node.primitive().name();
  View out = {in.buffer, in.type, node.shape(), mx::Strides(node.ndim(), 0), in.offset};

  if (name == "StopGradient" || name == "Copy" || name == "Full") return in;
  if (name == "Contiguous" && in.is_dense()) return in;
  if (name == "Reshape" || name == "Flatten" || name == "Unflatten" || name == "Squeeze" ||
      name == "ExpandDims") {
    return reshaped(in, out);
  }
  if (name == "Broadcast") {
    const size_t added = out.shape.size() - in.shape.size();
    for (size_t axis = 0; axis < in.shape.size(); axis++) {
      if (in.shape[axis] > 1) out.strides[added + axis] = in.strides[axis];
    }
    return out;
  }
  if (name == "Transpose") {
    const std::vector<int> axes = state_of<mx::Transpose>(node);
    for (size_t axis = 0; axis < axes.size(); axis++) out.strides[axis] = in.strides[axes[axis]];
    return out;
  }
  if (name == "Slice") {
    const auto [starts, ends, steps] = state_of<mx::Slice>(node);
    for (size_t axis = 0; axis < starts.size(); axis++) {
      if (steps[axis] < 0) return {};
      out.offset += starts[axis] * in.strides[axis];
      out.strides[axis] = steps[axis] * in.strides[axis];
    }
    return out;
  }
  if (name == "Split") {
    const auto [starts, axis] = state_of<mx::Split>(node);
    if (const int part = node.sibling_position()) out.offset += starts[part - 1] * in.strides[axis];
    out.strides = in.strides;
    return out;
  }
  return {};
}

}  // namespace exo::replay
