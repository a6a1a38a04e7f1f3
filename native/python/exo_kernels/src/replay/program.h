// A captured step, ready to run again and again with no graph and no Python.
#pragma once

#include <deque>
#include <set>

#include "replay/plan.h"

namespace exo::replay {

class Program {
 public:
  struct Summary {
    size_t bytes;  // The arena, and roughly the program itself.
    size_t stages;
    std::set<std::string> left_to_mlx;  // The names of primitives.
  };

  struct Result {
    Arrays outputs;
    double kernel_seconds;
  };

  // See capture.h and plan.h.
  Program(const Arrays& inputs, const Arrays& outputs, const Arrays& effects, int tokens);

  Summary summary() const;

  // Blocks until the step is done, and calls `on_progress` now and then while it advances. One
  // thread may call it at a time, whose default stream is the one of the capture.
  Result run(const Arrays& inputs, const std::function<void()>& on_progress);

 private:
  // A kernel and its tensors, whose addresses never change.
  struct Call {
    const Kernel* kernel;
    Tensors inputs;
    Tensor output;

    Work prepare() const { return kernel->prepare(inputs, output); }
  };

  // Stages of kernels that run as one task of the stream, and then one of MLX's primitives.
  struct Segment {
    std::vector<std::function<void()>> stages;
    const Instruction* primitive = nullptr;
    Arrays inputs;
    Tensors outputs;
  };

  using Signature = std::pair<mx::Shape, mx::Dtype>;

  class Run;

  static std::vector<Signature> signatures_of(const Arrays& arrays);
  mx::array array_of(const View& view) const;
  std::function<void()> bind(const Stage& stage, int tokens);

  std::vector<Signature> inputs_;
  std::vector<Signature> outputs_;
  Ports ports_;
  Capture step_;
  Plan plan_;
  mx::array arena_;
  std::deque<Call> calls_;
  std::vector<Segment> segments_;
};

}  // namespace exo::replay
