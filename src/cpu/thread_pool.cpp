// Threads for callers that lend none, or whose own are gone. They start on first use, and are kept.

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>

#include "gemcut/detail/threads.h"

namespace gemcut::detail {
namespace {

class ThreadPool : public Executor {
 public:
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

/// Linux keeps a flag for that, in the ninth field, after a name that may hold anything.
bool was_forked_with_no_exec() {
  constexpr unsigned kForkedWithNoExec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithNoExec) != 0;
}

struct Process {
  /// Never freed, since its threads outlive `main`. A forked child gets a new one.
  ThreadPool* pool = new ThreadPool;
  bool is_forked = was_forked_with_no_exec();

  static Process& current() {
    static Process process;
    [[maybe_unused]] static const int kHandler =
        pthread_atfork(nullptr, nullptr, [] { process = {.is_forked = true}; });
    return process;
  }
};

}  // namespace

Executor& thread_pool() { return *Process::current().pool; }

bool is_forked() { return Process::current().is_forked; }

}  // namespace gemcut::detail
