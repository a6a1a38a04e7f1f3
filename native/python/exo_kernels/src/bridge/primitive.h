// Makes a kernel a node of MLX's lazy graph.
#pragma once

#include <functional>
#include <vector>

#include "mlx/array.h"
#include "tensor.h"

namespace exo {

namespace mx = mlx::core;

using Arrays = std::vector<mx::array>;
using Tensors = std::vector<Tensor>;

struct Kernel {
  const char* name;
  // A function of the inputs, since a shapeless mx.compile replays the node on other shapes.
  mx::Shape (*output_shape)(const Arrays& inputs);
  // Runs on the stream's thread, once the inputs are computed.
  std::function<void(const Tensors& inputs, const Tensor& out)> run;
  mx::Dtype output_type = mx::float32;
};

// The result of `kernel`, to be computed on the default CPU stream when it is evaluated.
// Every input has at least one axis, and a type that Type lists.
mx::array defer(Kernel kernel, Arrays inputs);

}  // namespace exo
