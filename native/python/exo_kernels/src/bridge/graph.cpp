#include "bridge/graph.h"

#include <unordered_set>

#include "mlx/primitives.h"

namespace exo {

std::set<std::string> cpu_primitives(Arrays outputs) {
  std::set<std::string> names;
  std::unordered_set<std::uintptr_t> seen;
  for (Arrays pending = std::move(outputs); !pending.empty();) {
    const mx::array array = std::move(pending.back());
    pending.pop_back();
    if (!array.has_primitive() || !seen.insert(array.id()).second) continue;
    pending.insert(pending.end(), array.inputs().begin(), array.inputs().end());
    if (array.primitive().device().type != mx::Device::cpu) continue;
    const std::string name = array.primitive().name();
    const bool depthwise = name == "Convolution" && array.inputs()[1].shape(-1) == 1;
    names.insert(depthwise ? "DepthwiseConvolution" : name);
  }
  return names;
}

}  // namespace exo
