#include "pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

namespace exo {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Less work than this finishes faster than another thread can be woken.
constexpr int64_t kLeastRangeCost = 1 << 16;

// Long enough to span the gap between two kernels of a forward pass, since waking costs more.
constexpr auto kWorkerPatience = 200us;

// A worker that takes longer on a last range was probably descheduled, so yield the core to it.
constexpr auto kCallerPatience = 100us;

class Job {
 public:
  Job(int64_t count, int64_t least_range, int threads, const RangeFunction& function)
      : count_(count), least_range_(least_range), threads_(threads), function_(function) {}

  // Runs ranges until none is left. They start long, so that memory is read in long runs, and
  // shrink, so that the threads finish together. An exception ends the process, since unwinding
  // would free what the other threads are working on.
  void work() noexcept {
    int64_t begin = claimed_.load();
    while (begin < count_) {
      int64_t length = std::max(least_range_, (count_ - begin) / (2 * threads_));
      int64_t end = std::min(begin + length, count_);
      if (!claimed_.compare_exchange_weak(begin, end)) continue;
      function_(begin, end);
      if ((finished_ += end - begin) == count_) {
        std::lock_guard lock(mutex_);
        all_finished_.notify_one();
      }
      begin = claimed_.load();
    }
  }

  void wait() {
    auto done = [this] { return finished_ == count_; };
    for (auto deadline = Clock::now() + kCallerPatience; Clock::now() < deadline;) {
      if (done()) return;
    }
    std::unique_lock lock(mutex_);
    all_finished_.wait(lock, done);
  }

 private:
  const int64_t count_;
  const int64_t least_range_;
  const int threads_;
  // Dangles once the job is done. A worker that comes so late can claim nothing to call it on.
  const RangeFunction& function_;
  std::atomic<int64_t> claimed_ = 0;
  std::atomic<int64_t> finished_ = 0;
  std::mutex mutex_;
  std::condition_variable all_finished_;
};

class Pool {
 public:
  int threads() const { return threads_; }

  // Thread 0 is the caller. Workers beyond a lowered count stay, asleep.
  void resize(int threads) {
    std::lock_guard lock(mutex_);
    for (; started_ < threads; started_++) std::thread(&Pool::serve, this, started_).detach();
    threads_ = threads;
  }

  // Offers `job` in place of the one before, whose own caller will finish it.
  void offer(std::shared_ptr<Job> job) {
    {
      std::lock_guard lock(mutex_);
      job_.swap(job);
      offers_++;
    }
    offered_.notify_all();
  }

 private:
  void serve(int thread) {
    for (uint64_t seen = 0;;) next_job(thread, seen)->work();
  }

  std::shared_ptr<Job> next_job(int thread, uint64_t& seen) {
    auto wanted = [&] { return offers_ != seen && thread < threads_; };
    std::unique_lock lock(mutex_, std::defer_lock);
    // Yielding hands the core over between jobs, where nobody waits for this thread.
    for (auto deadline = Clock::now() + kWorkerPatience; Clock::now() < deadline;) {
      if (wanted() && lock.try_lock()) break;
      std::this_thread::yield();
    }
    if (!lock) lock.lock();
    offered_.wait(lock, wanted);
    seen = offers_;
    return job_;
  }

  std::mutex mutex_;  // Held to change anything below. The atomics are also read without it.
  std::condition_variable offered_;
  std::shared_ptr<Job> job_;
  std::atomic<uint64_t> offers_ = 0;
  std::atomic<int> threads_ = 1;
  int started_ = 1;
};

// Never destroyed, because MLX may still be running a kernel while the process exits.
Pool& pool = *new Pool;

}  // namespace

void set_threads(int threads) { pool.resize(std::max(threads, 1)); }

void parallel_for(int64_t count, int64_t cost, const RangeFunction& function) {
  int64_t least_range = std::max<int64_t>(kLeastRangeCost / cost, 1);
  int threads = pool.threads();
  if (threads == 1 || count <= least_range) return function(0, count);

  auto job = std::make_shared<Job>(count, least_range, threads, function);
  pool.offer(job);
  job->work();
  job->wait();
}

}  // namespace exo
