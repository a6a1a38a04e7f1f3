// Makes a Python function a node of MLX's lazy graph.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "mlx/array.h"

namespace exo {

// An array of x's type, which `function(source, result)` fills on the CPU stream's thread,
// once `after` is computed. If `summed`, it is that result's sum over the first axis, in float32.
// Both save operations, of which a decode step can afford few.
mlx::core::array host_call(const mlx::core::array& x, const std::vector<int>& shape,
                           nanobind::callable function,
                           const std::optional<mlx::core::array>& after, bool summed);

// Waits for the calls that are queued. Python must do so before it shuts down, since it then ends
// any thread that asks for the GIL.
void finish_host_calls();

}  // namespace exo
