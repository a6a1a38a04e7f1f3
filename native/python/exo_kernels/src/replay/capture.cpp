#include "replay/capture.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <unordered_map>

#include "kernels/kernels.h"
#include "mlx/primitives.h"
#include "mlx/transforms.h"
#include "replay/lowering.h"

namespace exo::replay {
namespace {

class Placeholder : public mx::UnaryPrimitive {
 public:
  using UnaryPrimitive::UnaryPrimitive;

  const char* name() const override { return "ExoPlaceholder"; }

  void eval_cpu(const Arrays&, mx::array&) override { refuse(); }
  void eval_gpu(const Arrays&, mx::array&) override { refuse(); }

 private:
  static void refuse() {
    throw std::runtime_error("the model reads a value while it builds its graph");
  }
};

class Walk {
 public:
  Capture result;

  void add_input(const mx::array& input, const Tensor& port) {
    auto prepare = [&port](const Tensors&, const Tensor& out) {
      return whole([&] { kernels::copy(port, out); });
    };
    lowered_[input.id()] =
        defer({"ExoInput", Kind::kOther, fixed(input.shape()), prepare, input.dtype()}, {});
  }

  // Depth first, with a stack of its own: a recurrence makes graphs too deep for the thread's.
  void visit(const mx::array& root) {
    std::vector<mx::array> pending = {root};
    while (!pending.empty()) {
      const mx::array node = pending.back();
      pending.pop_back();
      if (views_.contains(node.id())) continue;
      Arrays missing = needs_of(node);
      std::erase_if(missing, [&](const mx::array& each) { return views_.contains(each.id()); });
      if (!missing.empty()) {
        pending.push_back(node);
        pending.insert(pending.end(), missing.rbegin(), missing.rend());
        continue;
      }
      views_.emplace(node.id(), place(node));
    }
  }

 private:
  static bool is_constant(const mx::array& node) {
    return node.status() != mx::array::unscheduled || !node.has_primitive() ||
           node.primitive().name() == std::string_view("Load");
  }

  Arrays needs_of(const mx::array& node) {
    if (is_constant(node)) return {};
    if (kernel_of(node) || node.size() == 0) return node.inputs();
    auto [entry, first_time] = lowered_.try_emplace(node.id());
    if (first_time) entry->second = lower(node);
    return entry->second ? Arrays{*entry->second} : node.inputs();
  }

  View place(const mx::array& node) {
    if (node.size() == 0) return allot(node);
    if (is_constant(node)) return constant(node);
    if (const auto entry = lowered_.find(node.id()); entry != lowered_.end() && entry->second) {
      return views_.at(entry->second->id());
    }
    std::vector<View> inputs;
    for (const mx::array& input : node.inputs()) inputs.push_back(views_.at(input.id()));
    if (const Kernel* kernel = kernel_of(node)) return compute(*kernel, std::move(inputs), node);

    const std::string_view name = node.primitive().name();
    if (name == "ExoPlaceholder")
      throw std::runtime_error("the model keeps an array from another step");
    if (name == "Depends") return inputs[node.sibling_position()];
    if (!inputs.empty()) {
      if (const std::optional<View> view = view_for(node, inputs[0])) return *view;
      if (name == "Reshape" || name == "Flatten" || name == "Contiguous") {
        return View::dense(copied(inputs[0], node.inputs()[0]).buffer, node);
      }
    }
    return leave_to_mlx(node, std::move(inputs));
  }

  View allot(const mx::array& like) {
    result.buffers.push_back({like.nbytes(), {}});
    return View::dense(result.buffers.size() - 1, like);
  }

  View constant(mx::array node) {
    node.eval();
    if (std::ranges::any_of(node.strides(), [](int64_t stride) { return stride < 0; })) {
      const mx::array dense = allocated(node.shape(), node.dtype());
      kernels::copy(borrow(node), borrow(dense));
      node = dense;
    }
    result.buffers.push_back({0, node});
    return {int(result.buffers.size()) - 1, node.dtype(), node.shape(), node.strides()};
  }

  View copied(const View& view, const mx::array& like) {
    auto prepare = [](const Tensors& in, const Tensor& out) {
      return whole([&] { kernels::copy(in[0], out); });
    };
    result.instructions.push_back(
        {Kernel{"ExoCopy", Kind::kOther, {}, prepare}, {}, {view}, {allot(like)}});
    return result.instructions.back().outputs[0];
  }

  // Products of the same activations share their rounding, and layers share their angles.
  View compute(const Kernel& kernel, std::vector<View> inputs, const mx::array& node) {
    for (size_t i = 0; i < inputs.size(); i++) {
      View& input = inputs[i];
      if (input.shape.empty() || input.shape.back() == 1 || input.strides.back() == 1) continue;
      if (input.strides.back() == 0 && kernel.kind == Kind::kElementwise) continue;
      input = copied(input, node.inputs()[i]);
    }
    if (!kernel.identity.empty()) {
      for (auto [entry, end] = readers_.equal_range(inputs[0].buffer); entry != end; ++entry) {
        const Instruction& earlier = result.instructions[entry->second];
        if (earlier.kernel->name == kernel.name && earlier.kernel->identity == kernel.identity &&
            earlier.inputs == inputs && earlier.outputs[0].shape == node.shape()) {
          return earlier.outputs[0];
        }
      }
      readers_.emplace(inputs[0].buffer, result.instructions.size());
    }
    result.instructions.push_back({kernel, {}, std::move(inputs), {allot(node)}});
    return result.instructions.back().outputs[0];
  }

  View leave_to_mlx(const mx::array& node, std::vector<View> inputs) {
    if (node.primitive().stream() != mx::default_stream(mx::Device::cpu)) {
      throw std::runtime_error(std::string(node.primitive().name()) + " runs on another stream");
    }
    Instruction instruction = {{}, node.primitive_ptr(), std::move(inputs), {}};
    for (const mx::array& output : node.outputs()) {
      instruction.outputs.push_back(allot(output));
      views_.emplace(output.id(), instruction.outputs.back());
    }
    result.instructions.push_back(std::move(instruction));
    return views_.at(node.id());
  }

  std::unordered_map<uintptr_t, View> views_;
  std::unordered_map<uintptr_t, operations::MaybeArray> lowered_;
  std::unordered_multimap<int, size_t> readers_;  // Instructions with an identity, by first input.
};

mx::array copied_out(const mx::array& output, const Tensor& port) {
  auto prepare = [&port](const Tensors& in, const Tensor&) {
    return whole([&] { kernels::copy(in[0], port); });
  };
  return defer({"ExoOutput", Kind::kOther, fixed({1}), prepare, mx::uint8}, {output});
}

// Moves each instruction from `first` on to just after the last that it depends on.
void hoist(Capture& step, int first) {
  std::vector<int> ready(step.buffers.size(), -1);
  std::multimap<int, Instruction> sorted;
  for (int index = 0; Instruction& each : step.instructions) {
    int place = index < first ? index : -1;
    for (const View& input : each.inputs) place = std::max(place, ready[input.buffer]);
    for (const View& output : each.outputs) ready[output.buffer] = place;
    sorted.emplace(place, std::move(each));
    index++;
  }
  for (int index = 0; auto& [place, each] : sorted) step.instructions[index++] = std::move(each);
}

}  // namespace

mx::array placeholder(mx::Shape shape, mx::Dtype type) {
  const auto primitive = std::make_shared<Placeholder>(mx::default_stream(mx::Device::cpu));
  return mx::array(std::move(shape), type, primitive, {});
}

Capture capture(const Arrays& inputs, const Arrays& outputs, const Arrays& effects,
                const Ports& ports) {
  Walk walk;
  for (size_t i = 0; i < inputs.size(); i++) walk.add_input(inputs[i], ports.inputs[i]);
  Arrays copies;
  for (size_t i = 0; i < outputs.size(); i++) {
    if (outputs[i].size() > 0) copies.push_back(copied_out(outputs[i], ports.outputs[i]));
  }
  // These put the layers in their order. The other outputs are their states, which would pile up.
  for (const mx::array& effect : effects) walk.visit(effect);
  if (!copies.empty()) walk.visit(copies.back());
  const int in_order = walk.result.instructions.size();
  for (const mx::array& copy : copies) walk.visit(copy);
  hoist(walk.result, in_order);
  return std::move(walk.result);
}

}  // namespace exo::replay
