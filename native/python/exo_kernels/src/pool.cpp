#include "pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace exo {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int kMostThreads = 512;

// Less work than this finishes faster than another thread can learn of it.
constexpr int64_t kLeastRangeCost = 1 << 16;

// A waiting thread spins through the gap between two kernels, then yields its core to whoever wants
// it, and only then sleeps. After a step it does so soon: Linux wakes the next stage of a pipeline
// on idle cores, and stacks its threads if it finds none.
constexpr auto kSpinning = 30us;
constexpr auto kYielding = 100us, kYieldingInStep = 2000us;

std::atomic<int> steps_running = 0;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

class Signal {
 public:
  void wait(auto ready) {
    if (ready()) return;
    const auto began = Clock::now();
    for (auto waited = began - began; waited < (steps_running ? kYieldingInStep : kYielding);
         waited = Clock::now() - began) {
      if (ready()) return;
      waited < kSpinning ? relax() : std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    sleepers_++;
    woken_.wait(lock, ready);
    sleepers_--;
  }

  void notify() {
    if (sleepers_ == 0) return;
    std::lock_guard lock(mutex_);
    woken_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable woken_;
};

struct alignas(8) Range {
  int32_t begin;
  int32_t end;

  int size() const { return end - begin; }
};

// One thread's part of a job, in grains. Its owner takes from the front, and so reads memory in
// one run. Threads that have finished their own steal from the back.
class alignas(128) Share {
 public:
  void assign(Range range) { left_.store(range, std::memory_order_release); }
  bool empty() const { return left_.load().size() == 0; }

  // Ranges shrink, so that the threads finish together.
  Range take(bool own) {
    Range left = left_.load();
    while (left.size() > 0) {
      const int size = std::max(left.size() / 4, 1);
      const int cut = own ? left.begin + size : left.end - size;
      const Range front = {left.begin, cut}, back = {cut, left.end};
      if (left_.compare_exchange_weak(left, own ? back : front)) return own ? front : back;
    }
    return {};
  }

 private:
  std::atomic<Range> left_{};
};

class Pool {
 public:
  int threads() const { return threads_; }

  // Thread 0 is the caller. Workers beyond a lowered count stay, asleep.
  void resize(int threads) {
    std::lock_guard lock(in_use_);
    for (; started_ < threads; started_++) std::thread(&Pool::serve, this, started_).detach();
    threads_ = threads;
  }

  void run(int64_t count, int64_t grain, const RangeFunction& function) {
    std::unique_lock lock(in_use_, std::try_to_lock);
    if (!lock) return function(0, count);
    const int64_t grains = (count + grain - 1) / grain, threads = threads_;
    job_ = {&function, count, grain};
    unfinished_.store(grains, std::memory_order_relaxed);
    for (int64_t thread = threads - 1; thread >= 0; thread--) {
      auto start = [&](int64_t of) { return int32_t((grains * of + threads - 1) / threads); };
      shares_[thread].assign({start(thread), start(thread + 1)});
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Or a worker could doze off unseen.
    offered_.notify();
    work(0);
    finished_.wait([this] { return unfinished_ == 0; });
  }

 private:
  void serve(int thread) {
    for (;;) {
      offered_.wait([&] { return !shares_[thread].empty(); });
      work(thread);
    }
  }

  // A job lasts until all of its grains are reported, so whoever holds one may read it. An
  // exception ends the process, since unwinding would free what the others are working on.
  void work(int thread) noexcept {
    int64_t done = 0;
    for (int i = 0, threads = threads_; i < threads; i++) {
      Share& share = shares_[(thread + i) % threads];
      for (Range range; (range = share.take(i == 0)).size() > 0; done += range.size()) {
        (*job_.function)(range.begin* job_.grain, std::min(range.end * job_.grain, job_.count));
      }
    }
    if (done > 0 && (unfinished_ -= done) == 0) finished_.notify();
  }

  Share shares_[kMostThreads];
  alignas(128) struct {
    const RangeFunction* function;
    int64_t count;
    int64_t grain;
  } job_;
  std::atomic<int64_t> unfinished_ = 0;
  alignas(128) std::atomic<int> threads_ = 1;
  Signal offered_;
  Signal finished_;
  alignas(128) std::mutex in_use_;
  int started_ = 1;
};

// Never destroyed, because MLX may still be running a kernel while the process exits.
Pool& pool = *new Pool;

}  // namespace

void set_threads(int threads) { pool.resize(std::clamp(threads, 1, kMostThreads)); }

KeepAwake::KeepAwake() { steps_running++; }
KeepAwake::~KeepAwake() { steps_running--; }

int thread_count() { return pool.threads(); }

void parallel_for(int64_t count, int64_t cost, const RangeFunction& function) {
  const int64_t grain = std::max(kLeastRangeCost / std::max<int64_t>(cost, 1), 1 + (count >> 30));
  if (pool.threads() == 1 || count <= grain) return function(0, count);
  pool.run(count, grain, function);
}

}  // namespace exo
