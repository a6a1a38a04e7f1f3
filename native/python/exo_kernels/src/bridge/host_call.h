// Makes a Python function a node of MLX's lazy graph.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "mlx/array.h"

namespace exo {

// An array of x's type, which `function(source, result)` fills on the CPU stream's thread.
mlx::core::array host_call(const mlx::core::array& x, const std::vector<int>& shape,
                           nanobind::callable function);

// Waits for the calls that are queued. Python must do so before it shuts down, since it then ends
// any thread that asks for the GIL.
void finish_host_calls();

}  // namespace exo
