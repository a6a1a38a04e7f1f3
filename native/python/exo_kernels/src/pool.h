// The threads that kernels share.
#pragma once

#include <cstdint>
#include <functional>

namespace exo {

// Sets how many threads work on a kernel, the calling one included.
void set_threads(int threads);
int thread_count();

// While one exists, idle threads are slow to fall asleep.
struct KeepAwake {
  KeepAwake();
  KeepAwake(const KeepAwake&) = delete;
  ~KeepAwake();
};

using RangeFunction = std::function<void(int64_t begin, int64_t end)>;

// Calls `function` on ranges that together cover [0, count), and returns when all are done.
// `cost` estimates the multiply-adds for one index, so that small jobs stay on one thread.
//
// The caller works too, and waits only for ranges that another thread has begun: a worker that
// is asleep or has no core holds up nobody. Ranges differ from run to run, so no result may
// depend on them. A caller that finds the pool in use works alone.
void parallel_for(int64_t count, int64_t cost, const RangeFunction& function);

// A parallel_for that has not begun, so that a replay can merge it with its neighbours.
struct Work {
  int64_t count;
  int64_t cost;
  RangeFunction function;

  void run() const { parallel_for(count, cost, function); }
};

}  // namespace exo
