// Times work that may contain other timed work, and also the overhead of timing it.
#pragma once

#include <chrono>
#include <utility>

namespace gemcut::torch_adapter {

using Nanoseconds = std::chrono::nanoseconds;

/// No moment counts twice: what a stopwatch spans is hidden from those around it.
class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    overhead += lap();
    hidden = hidden_at_first_ + (last_ - first_);
  }

  /// Begins the work. The time until now was spent on watching.
  void start() { overhead += lap(); }
  /// Returns the work's time.
  Nanoseconds stop() { return lap(); }
  /// The time that this thread has spent on watching since it last asked.
  Nanoseconds take_overhead() { return std::exchange(overhead, {}) + lap(); }
  /// What stopwatches inside this one have spanned.
  [[nodiscard]] Nanoseconds inner() const { return hidden - hidden_at_first_; }

 private:
  using Clock = std::chrono::steady_clock;

  Nanoseconds lap() {
    const Clock::time_point now = Clock::now();
    return now - std::exchange(last_, now) - (hidden - std::exchange(hidden_at_last_, hidden));
  }

  static inline constinit thread_local Nanoseconds hidden{};
  static inline constinit thread_local Nanoseconds overhead{};

  Clock::time_point first_ = Clock::now();
  Clock::time_point last_ = first_;
  Nanoseconds hidden_at_first_ = hidden;
  Nanoseconds hidden_at_last_ = hidden;
};

}  // namespace gemcut::torch_adapter
