#include "replay/program.h"

#include <chrono>
#include <future>

#include "kernels/kernels.h"
#include "mlx/backend/common/utils.h"
#include "mlx/backend/cpu/encoder.h"
#include "mlx/primitives.h"
#include "mlx/transforms.h"

namespace exo::replay {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kProgressInterval = 100ms;

// MLX's primitives allocate their results when they are queued, long before they run.
constexpr size_t kMostQueuedBytes = 64 << 20;

constexpr size_t kBytesPerInstruction = 1536;

mx::array arena_of(size_t bytes) {
  constexpr int kRowBytes = 4096;  // An axis has only 31 bits.
  return allocated({int(divide_up(bytes, kRowBytes)), kRowBytes}, mx::uint8);
}

// One Work for `works`, each of which has the same number of indices for every token.
Work fused(std::vector<Work> works, int tokens) {
  int64_t cost = 0;
  for (Work& work : works) {
    work.count /= tokens;
    cost += work.count * work.cost;
  }
  return {tokens, cost, [works = std::move(works)](int64_t begin, int64_t end) {
            for (int64_t token = begin; token < end; token++) {
              for (const Work& work : works)
                work.function(token * work.count, (token + 1) * work.count);
            }
          }};
}

void run_side_by_side(const std::vector<Work>& works) {
  int64_t count = 0;
  for (const Work& work : works) count += work.count;
  parallel_for(count, works[0].cost, [&](int64_t begin, int64_t end) {
    for (const Work& work : works) {
      if (begin < work.count && end > 0)
        work.function(std::max<int64_t>(begin, 0), std::min(end, work.count));
      begin -= work.count, end -= work.count;
    }
  });
}

}  // namespace

// Queues a step on MLX's stream, where its primitives put their own work. The stream's thread thus
// passes from kernels to primitives and back without waiting for another.
class Program::Run {
 public:
  explicit Run(const std::function<void()>& on_progress) : on_progress_(on_progress) {}

  // Whatever was queued refers to this and to the program.
  ~Run() {
    if (!drained_) mark().wait();
  }

  // A step of kernels alone has no need to wake the stream's thread, and then to be woken by it.
  void run_here(const Segment& segment) {
    for (Clock::time_point last = Clock::now(), reported = last;
         const auto& stage : segment.stages) {
      stage();
      const Clock::time_point now = Clock::now();
      in_kernels_ += now - std::exchange(last, now);
      if (now - reported > kProgressInterval) on_progress_(), reported = last = Clock::now();
    }
  }

  void queue(const Segment& segment) {
    drained_ = false;
    if (!segment.stages.empty())
      mx::scheduler::enqueue(stream_, [this, &segment] { run_stages(segment); });
    if (segment.primitive) queue_primitive(segment);
    if (queued_bytes_ > kMostQueuedBytes) drain();
  }

  void drain() {
    const std::future<void> done = mark();
    for (int64_t seen = 0; done.wait_for(kProgressInterval) != std::future_status::ready;) {
      if (std::exchange(seen, finished_.load()) != seen) on_progress_();
    }
    drained_ = true;
    queued_bytes_ = 0;
    mx::scheduler::check_error(stream_);
    on_progress_();
  }

  double kernel_seconds() const { return std::chrono::duration<double>(in_kernels_).count(); }

 private:
  std::future<void> mark() {
    const auto reached = std::make_shared<std::promise<void>>();
    mx::scheduler::enqueue(stream_, [reached] { reached->set_value(); });
    return reached->get_future();
  }

  void run_stages(const Segment& segment) {
    const Clock::time_point began = Clock::now();
    for (const auto& stage : segment.stages) {
      stage();
      finished_.store(finished_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
    in_kernels_ += Clock::now() - began;
  }

  // The result may be a view of an input, or be laid out as MLX likes, so it is copied into place.
  void queue_primitive(const Segment& segment) {
    Arrays results;
    for (const View& output : segment.primitive->outputs) {
      results.push_back(mx::array(output.shape, output.type, nullptr, {}));
      queued_bytes_ += results.back().nbytes();
    }
    segment.primitive->primitive->eval_cpu(segment.inputs, results);
    Arrays temporaries = std::exchange(mx::cpu::get_command_encoder(stream_).temporaries(), {});
    mx::scheduler::enqueue(
        stream_, [this, &segment, results = std::move(results), held = std::move(temporaries)] {
          for (size_t i = 0; i < results.size(); i++) {
            if (results[i].size() > 0) kernels::copy(borrow(results[i]), segment.outputs[i]);
          }
          finished_++;
        });
  }

  const mx::Stream stream_ = mx::default_stream(mx::Device::cpu);
  const std::function<void()>& on_progress_;
  std::atomic<int64_t> finished_ = 0;
  Clock::duration in_kernels_{};
  size_t queued_bytes_ = 0;
  bool drained_ = true;
};

Program::Program(const Arrays& inputs, const Arrays& outputs, const Arrays& effects, int tokens)
    : inputs_(signatures_of(inputs)),
      outputs_(signatures_of(outputs)),
      ports_{Tensors(inputs.size()), Tensors(outputs.size())},
      step_(capture(inputs, outputs, effects, ports_)),
      plan_(plan(step_, tokens)),
      arena_(arena_of(plan_.bytes)) {
  segments_.emplace_back();
  for (const Stage& stage : plan_.stages) {
    const Instruction& first = step_.instructions[stage.instructions[0]];
    Segment& segment = segments_.back();
    if (first.kernel) {
      segment.stages.push_back(bind(stage, tokens));
      continue;
    }
    segment.primitive = &first;
    // MLX may overwrite an input that nobody else holds. These share the arena, or a constant.
    for (const View& input : first.inputs) segment.inputs.push_back(array_of(input));
    for (const View& output : first.outputs) segment.outputs.push_back(borrow(array_of(output)));
    segments_.emplace_back();
  }
}

std::vector<Program::Signature> Program::signatures_of(const Arrays& arrays) {
  std::vector<Signature> signatures;
  for (const mx::array& array : arrays) signatures.emplace_back(array.shape(), array.dtype());
  return signatures;
}

mx::array Program::array_of(const View& view) const {
  const std::optional<mx::array>& constant = step_.buffers[view.buffer].constant;
  const auto [distinct, by_rows, by_columns] = mx::check_contiguity(view.shape, view.strides);
  const size_t extent = view.extent();
  mx::array array(view.shape, view.type, nullptr, {});
  array.copy_shared_buffer(
      constant ? *constant : arena_, view.strides, {distinct == extent, by_rows, by_columns},
      extent, view.offset + (constant ? 0 : plan_.offsets[view.buffer] / view.type.size()));
  array.set_status(mx::array::available);
  return array;
}

std::function<void()> Program::bind(const Stage& stage, int tokens) {
  std::vector<const Call*> calls;
  for (int index : stage.instructions) {
    Instruction& instruction = step_.instructions[index];
    Tensors inputs;
    for (const View& input : std::exchange(instruction.inputs, {}))
      inputs.push_back(borrow(array_of(input)));
    calls.push_back(&calls_.emplace_back(&*instruction.kernel, std::move(inputs),
                                         borrow(array_of(instruction.outputs[0]))));
  }
  auto prepare = [calls] {
    std::vector<Work> works;
    works.reserve(calls.size());
    for (const Call* call : calls) works.push_back(call->prepare());
    return works;
  };
  if (stage.kind == Stage::Kind::kFused) return [work = fused(prepare(), tokens)] { work.run(); };
  if (calls.size() == 1) return [call = calls[0]] { call->prepare().run(); };
  return [prepare] { run_side_by_side(prepare()); };
}

Program::Summary Program::summary() const {
  Summary summary = {
      plan_.bytes + kBytesPerInstruction * step_.instructions.size(), plan_.stages.size(), {}};
  for (const Segment& segment : segments_) {
    if (segment.primitive) summary.left_to_mlx.insert(segment.primitive->primitive->name());
  }
  return summary;
}

Program::Result Program::run(const Arrays& inputs, const std::function<void()>& on_progress) {
  if (signatures_of(inputs) != inputs_) {
    throw std::invalid_argument("these are not the inputs that the step was captured with");
  }
  mx::eval(inputs);
  for (size_t i = 0; i < inputs.size(); i++) {
    if (inputs[i].size() > 0) ports_.inputs[i] = borrow(inputs[i]);
  }
  Arrays outputs;
  for (size_t i = 0; i < outputs_.size(); i++) {
    outputs.push_back(allocated(outputs_[i].first, outputs_[i].second));
    ports_.outputs[i] = borrow(outputs.back());
  }

  const KeepAwake awake;
  Run run(on_progress);
  if (segments_.size() == 1) {
    run.run_here(segments_[0]);
  } else {
    for (const Segment& segment : segments_) run.queue(segment);
    run.drain();
  }
  return {std::move(outputs), run.kernel_seconds()};
}

}  // namespace exo::replay
