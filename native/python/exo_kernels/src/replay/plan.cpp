#include "replay/plan.h"

#include <algorithm>
#include <map>

namespace exo::replay {
namespace {

// How far to look for another product of the same activations, in instructions.
constexpr int kSiblingDistance = 64;

// With more for each token than this, an instruction is better shared out by its own rows.
constexpr size_t kMostFusedBytes = 512 << 10;

constexpr size_t kAlignment = 64;

class Scheduler {
 public:
  Scheduler(const Capture& step, int tokens)
      : step_(step), tokens_(tokens), stage_of_(step.buffers.size(), kFromStart) {
    for (const Instruction& each : step.instructions) {
      for (const View& output : each.outputs) stage_of_[output.buffer] = kUnplaced;
    }
  }

  std::vector<Stage> run() && {
    for (int index = 0; index < std::ssize(step_.instructions); index++) {
      const Instruction& next = step_.instructions[index];
      if (is_placed(next)) continue;
      const bool fusable = can_fuse(next);
      if (!(fusable && joins_last_stage(next))) {
        using enum Stage::Kind;
        stages_.push_back({fusable ? kFused : is_product(next) ? kSideBySide : kSingle, {}});
      }
      place(index);
      if (is_product(next)) place_siblings(index);
    }
    return std::move(stages_);
  }

 private:
  static constexpr int kFromStart = -1, kUnplaced = INT32_MAX;

  static bool is_product(const Instruction& each) {
    return each.kernel && each.kernel->kind == Kind::kProduct;
  }

  int last_stage() const { return int(stages_.size()) - 1; }

  bool is_placed(const Instruction& each) const {
    return stage_of_[each.outputs[0].buffer] != kUnplaced;
  }

  void place(int index) {
    stages_.back().instructions.push_back(index);
    for (const View& output : step_.instructions[index].outputs)
      stage_of_[output.buffer] = last_stage();
  }

  void place_siblings(int index) {
    const int activations = step_.instructions[index].inputs[0].buffer;
    const int end = std::min<int>(index + kSiblingDistance, step_.instructions.size());
    auto is_ready = [&](const View& input) { return stage_of_[input.buffer] < last_stage(); };
    while (++index < end) {
      const Instruction& other = step_.instructions[index];
      if (is_product(other) && !is_placed(other) && other.inputs[0].buffer == activations &&
          std::ranges::all_of(other.inputs, is_ready)) {
        place(index);
      }
    }
  }

  // How many leading axes count the tokens, short of the last axis.
  std::optional<size_t> token_axes(const mx::Shape& shape) const {
    int64_t count = 1;
    for (size_t axes = 0; axes < shape.size(); count *= shape[axes++]) {
      if (count == tokens_) return axes;
    }
    return {};
  }

  bool can_fuse(const Instruction& each) const {
    if (!each.kernel ||
        (each.kernel->kind != Kind::kRows && each.kernel->kind != Kind::kElementwise))
      return false;
    auto is_small = [&](const View& view) {
      return view.extent() * view.type.size() <= kMostFusedBytes * tokens_;
    };
    return token_axes(each.outputs[0].shape) && is_small(each.outputs[0]) &&
           is_small(each.inputs[0]);
  }

  // Whatever the stage computes for it must come from the same token.
  bool joins_last_stage(const Instruction& each) const {
    if (stages_.empty() || stages_.back().kind != Stage::Kind::kFused) return false;
    const mx::Shape& shape = each.outputs[0].shape;
    const size_t axes = *token_axes(shape);
    return std::ranges::all_of(each.inputs, [&](const View& input) {
      if (tokens_ == 1 || stage_of_[input.buffer] < last_stage()) return true;
      int64_t stride = step_.buffers[input.buffer].bytes / input.type.size() / tokens_;
      if (input.shape.size() != shape.size() || input.offset + input.extent(axes) > stride)
        return false;
      for (int axis = int(axes) - 1; axis >= 0; stride *= shape[axis--]) {
        if (input.shape[axis] != shape[axis] || (shape[axis] > 1 && input.strides[axis] != stride))
          return false;
      }
      return true;
    });
  }

  const Capture& step_;
  const int tokens_;
  std::vector<int> stage_of_;  // By buffer: the stage that writes it.
  std::vector<Stage> stages_;
};

// First fit, so that the memory in use stays small, and in the caches.
class Arena {
 public:
  size_t take(size_t bytes) {
    bytes = divide_up(std::max<size_t>(bytes, 1), kAlignment) * kAlignment;
    size_t offset = 0;
    for (const auto [begin, end] : taken_) {
      if (begin - offset >= bytes) break;
      offset = end;
    }
    taken_[offset] = offset + bytes;
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give_back(size_t offset) { taken_.erase(offset); }

  size_t size() const { return size_; }

 private:
  std::map<size_t, size_t> taken_;
  size_t size_ = kAlignment;
};

}  // namespace

Plan plan(const Capture& step, int tokens) {
  Plan plan = {Scheduler(step, tokens).run(), std::vector<size_t>(step.buffers.size()), 0};

  // A buffer lasts for whole stages, since threads pass through one at their own pace.
  std::vector<size_t> last_use(step.buffers.size(), 0);
  auto for_each_view = [&](size_t stage, std::vector<View> Instruction::* views, auto function) {
    for (int index : plan.stages[stage].instructions) {
      for (const View& view : step.instructions[index].*views) {
        if (!step.buffers[view.buffer].constant) function(view.buffer);
      }
    }
  };
  for (size_t stage = 0; stage < plan.stages.size(); stage++) {
    for (auto views : {&Instruction::inputs, &Instruction::outputs}) {
      for_each_view(stage, views, [&](int buffer) { last_use[buffer] = stage; });
    }
  }

  Arena arena;
  auto take = [&](int buffer) { plan.offsets[buffer] = arena.take(step.buffers[buffer].bytes); };
  for (size_t stage = 0; stage < plan.stages.size(); stage++) {
    for_each_view(stage, &Instruction::outputs, take);
    for (auto views : {&Instruction::inputs, &Instruction::outputs}) {
      for_each_view(stage, views, [&](int buffer) {
        const bool empty = step.buffers[buffer].bytes == 0;  // It may never have been placed.
        if (last_use[buffer] == stage && !empty) arena.give_back(plan.offsets[buffer]);
      });
    }
  }
  plan.bytes = arena.size();
  return plan;
}

}  // namespace exo::replay
