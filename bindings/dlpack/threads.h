// The threads for arrays whose library lends none. They are started on first use, and then kept.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "gemcut/context.h"

namespace gemcut::dlpack {

inline constexpr int kMaxThreads = 1024;

inline int default_thread_count() {
  const char* const setting = std::getenv("OMP_NUM_THREADS");
  long count = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
  if (cpu_set_t allowed; count < 1 && sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    count = CPU_COUNT(&allowed);
  }
  return static_cast<int>(std::clamp<long>(count, 1, kMaxThreads));
}

inline std::atomic<int> thread_count = default_thread_count();

class ThreadPool : public Executor {
 public:
  /// Never freed, since its threads outlive the interpreter. A forked child gets a new one.
  static inline ThreadPool* instance = nullptr;
  /// OpenMP's threads don't survive a fork either, and waiting for them would hang.
  static inline bool is_forked_child = false;

  static void install() {
    instance = new ThreadPool;
    pthread_atfork(nullptr, nullptr, [] {
      instance = new ThreadPool;
      is_forked_child = true;
    });
  }

  void parallel_for(std::int64_t count, Task task, void* state) override {
    const std::unique_lock turn(in_use_, std::try_to_lock);
    if (!turn) return task(0, count, state);  // Another call is keeping the threads busy.
    for (; started_ < count - 1; ++started_) std::thread([this] { serve(); }).detach();
    task_ = task;
    state_ = state;
    unfinished_ = count;
    {
      const std::scoped_lock lock(mutex_);
      unclaimed_ = count;
    }
    for (std::int64_t helper = 1; helper < count; ++helper) has_work_.notify_one();
    work();
    await(is_done_, [this] { return unfinished_ == 0; });
  }

 private:
  /// Spans the gaps between the steps of one call, which waking a thread would lengthen.
  static constexpr std::chrono::microseconds kSpin{100};

  template <class Condition>
  void await(std::condition_variable& signal, const Condition& condition) {
    const auto end = std::chrono::steady_clock::now() + kSpin;
    while (std::chrono::steady_clock::now() < end) {
      if (condition()) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    signal.wait(lock, condition);
  }

  [[noreturn]] void serve() {
    while (true) {
      await(has_work_, [this] { return unclaimed_ > 0; });
      work();
    }
  }

  /// A step can't end while an item is claimed, so `task_` is then that item's.
  void work() {
    for (std::int64_t end = unclaimed_; end > 0;) {
      if (!unclaimed_.compare_exchange_weak(end, end - 1)) continue;
      task_(end - 1, end, state_);
      if (--unfinished_ == 0) {
        const std::scoped_lock lock(mutex_);
        is_done_.notify_one();
      }
      end = unclaimed_;
    }
  }

  std::mutex in_use_;
  std::int64_t started_ = 0;
  Task task_ = nullptr;
  void* state_ = nullptr;
  std::atomic<std::int64_t> unclaimed_ = 0;
  std::atomic<std::int64_t> unfinished_ = 0;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_done_;
};

}  // namespace gemcut::dlpack
