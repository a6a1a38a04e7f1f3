// Looks into MLX's lazy graph.
#pragma once

#include <set>
#include <string>

#include "bridge/primitive.h"

namespace exo {

// The names of the primitives that evaluating `outputs` would run on the CPU. A convolution that
// takes each channel by itself does little work, and is named DepthwiseConvolution.
std::set<std::string> cpu_primitives(Arrays outputs);

}  // namespace exo
