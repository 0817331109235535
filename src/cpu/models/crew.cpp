#include "cpu/models/crew.h"

#include <algorithm>
#include <thread>

#include "core/portable.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kPage = 4096;
constexpr std::int64_t kLine = 64;
/// A span is fetched in this many interleaved sweeps, so that a partial fetch helps each worker's
/// share equally.
constexpr std::int64_t kSweeps = 8;
/// More might be evicted before it is used.
constexpr std::int64_t kMostPagesAhead = (4 << 20) / kPage;
constexpr int kPatience = 100;

}  // namespace

Crew::Crew(std::vector<std::span<const std::byte>> coming)
    : coming_(std::move(coming)), starts_{0} {
  for (const auto span : coming_)
    starts_.push_back(starts_.back() +
                      round_up(ceil_div<std::int64_t>(std::ssize(span), kPage), kSweeps));
  pass(0);
}

void Crew::run(const Context& context, const std::function<void(const Context&)>& lead) {
  const Workers workers(context);
  Context own = context;
  own.executor = this;
  workers.run([&](int worker) {
    // The first worker is usually the caller's thread, whose cache has the arguments.
    for (int i = 0; worker > 0 && i < kPatience && !has_leader_; ++i) std::this_thread::yield();
    if (has_leader_.exchange(true)) {
      while (!is_over_.load(std::memory_order_relaxed)) {
        if (!do_an_item() && !fetch_a_page()) std::this_thread::yield();
      }
      return;
    }
    try {
      lead(own);
    } catch (...) {
      is_over_ = true;
      throw;
    }
    is_over_ = true;
  });
}

void Crew::pass(std::size_t count) {
  passed_ = std::min(passed_ + count, coming_.size());
  const std::int64_t first = starts_[passed_];
  if (turn_.load(std::memory_order_relaxed) < first) turn_.store(first, std::memory_order_relaxed);
  last_turn_.store(std::min(first + kMostPagesAhead, starts_.back()), std::memory_order_relaxed);
}

void Crew::parallel_for(std::int64_t count, Task task, void* state) {
  task_ = task;
  state_ = state;
  count_ = count;
  items_done_.store(0, std::memory_order_relaxed);
  items_left_.store(count, std::memory_order_release);
  while (items_done_.load(std::memory_order_acquire) < count) {
    if (!do_an_item() && !fetch_a_page()) std::this_thread::yield();
  }
}

bool Crew::do_an_item() {
  std::int64_t left = items_left_.load(std::memory_order_relaxed);
  while (left > 0 &&
         !items_left_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) {
  }
  if (left == 0) return false;
  task_(count_ - left, count_ - left + 1, state_);
  items_done_.fetch_add(1, std::memory_order_release);
  return true;
}

bool Crew::fetch_a_page() {
  const std::int64_t last = last_turn_.load(std::memory_order_relaxed);
  if (turn_.load(std::memory_order_relaxed) >= last) return false;
  const std::int64_t turn = turn_.fetch_add(1, std::memory_order_relaxed);
  if (turn >= last) return false;
  const auto next = std::ranges::upper_bound(starts_, turn);
  const std::int64_t own = turn - next[-1];
  const std::int64_t each = (next[0] - next[-1]) / kSweeps;
  const std::span<const std::byte> span = coming_[next - starts_.begin() - 1];
  const std::int64_t first = (own % each * kSweeps + own / each) * kPage;
  for (std::int64_t at = first; at < std::min<std::int64_t>(first + kPage, std::ssize(span));
       at += kLine)
    __builtin_prefetch(span.data() + at, 0, 1);
  return true;
}

}  // namespace gemcut::cpu
