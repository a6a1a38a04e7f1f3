// Where an array of a captured step lies. Operations that only rearrange one cost a replay nothing.
#pragma once

#include <optional>

#include "bridge/primitive.h"

namespace exo::replay {

struct View {
  int buffer;
  mx::Dtype type;
  mx::Shape shape;
  mx::Strides strides;  // None is negative.
  int64_t offset = 0;   // In elements.

  static View dense(int buffer, const mx::array& like);

  bool operator==(const View&) const = default;

  // How many elements it spans, over the axes from `first` on.
  int64_t extent(size_t first = 0) const;
  bool is_dense() const;
};

// `node` as a view of its first input, if its primitive allows that.
std::optional<View> view_for(const mx::array& node, View input);

}  // namespace exo::replay
