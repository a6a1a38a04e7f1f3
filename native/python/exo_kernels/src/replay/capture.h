// Turns the lazy graph of a step into a list of instructions on buffers.
#pragma once

#include <memory>

#include "replay/view.h"

namespace exo::replay {

// Stands for an input while a step is captured. Evaluating it throws.
mx::array placeholder(mx::Shape shape, mx::Dtype type);

struct Buffer {
  size_t bytes;
  std::optional<mx::array> constant;  // Such as a weight. The others are planned.
};

// A kernel with one output, or else a primitive of MLX's.
struct Instruction {
  std::optional<Kernel> kernel;
  std::shared_ptr<mx::Primitive> primitive;
  std::vector<View> inputs;
  std::vector<View> outputs;  // Each is the whole of a new buffer.
};

struct Capture {
  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;  // In an order in which they can run.
};

// The arrays of the step that is running. An input is copied in when it is first needed, and an
// output out as soon as it is there, so the arena holds one layer's recurrent state at a time.
struct Ports {
  Tensors inputs;
  Tensors outputs;
};

// `effects` are computed though nothing reads them. Throws for a graph that a replay cannot run.
Capture capture(const Arrays& inputs, const Arrays& outputs, const Arrays& effects,
                const Ports& ports);

}  // namespace exo::replay
