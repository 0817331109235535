// The threads and scratch memory of one call on the CPU.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "gemcut/context.h"

namespace gemcut::cpu {

struct Range {
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

class Workers {
 public:
  explicit Workers(const Context& context);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Allocator& allocator() const;

  /// The same, but no more than `count` of them and at least one.
  [[nodiscard]] Workers at_most(std::int64_t count) const {
    Workers fewer = *this;
    fewer.size_ = static_cast<int>(std::clamp<std::int64_t>(count, 1, size_));
    return fewer;
  }

  /// One worker's even share of [0, count).
  [[nodiscard]] Range share(int worker, std::int64_t count) const {
    if (size_ == 1) return {.begin = 0, .end = count};
    const auto bound = [&](int index) {
      return count / size_ * index + std::min<std::int64_t>(index, count % size_);
    };
    return {.begin = bound(worker), .end = bound(worker + 1)};
  }

  /// Calls `work(worker)` for each worker. The calls may run one after another, so none may wait
  /// for another. If any throws, one of the exceptions is thrown here, after all have ended.
  template <class Work>
  void run(const Work& work) const {
    if (size_ == 1) return work(0);
    run_erased([](const void* erased, int worker) { (*static_cast<const Work*>(erased))(worker); },
               &work);
  }

 private:
  void run_erased(void (*call)(const void*, int), const void* work) const;

  Allocator* allocator_;
  Executor* executor_;
  int size_;
};

/// Deals out [0, count) in pieces. A worker starts on its own even share, which an earlier pass may
/// have left in its cache, and then helps with the others'.
class Dealer {
 public:
  Dealer(std::int64_t count, const Workers& workers) {
    const Workers owners = workers.at_most(kMaxHands);
    size_ = owners.size();
    piece_ = size_ == 1 ? count : std::max<std::int64_t>(1, count / size_ / kPiecesPerHand);
    for (int owner = 0; owner < size_; ++owner) hands_[owner].left = owners.share(owner, count);
  }

  /// Calls `visit(item)` until none is left.
  template <class Visit>
  void drain(int worker, const Visit& visit) {
    for (int turn = 0; turn < size_; ++turn) {
      Range& left = hands_[(worker + turn) % size_].left;
      const std::atomic_ref next(left.begin);
      while (next.load(std::memory_order_relaxed) < left.end) {
        const std::int64_t first = next.fetch_add(piece_, std::memory_order_relaxed);
        const std::int64_t end = std::min(first + piece_, left.end);
        for (std::int64_t item = first; item < end; ++item) visit(item);
      }
    }
  }

 private:
  /// Enough to even out workers' speeds; more would have them fault in the same pages.
  static constexpr int kPiecesPerHand = 8;
  static constexpr int kMaxHands = 64;

  struct alignas(64) Hand {
    Range left;
  };

  std::array<Hand, kMaxHands> hands_;
  std::int64_t piece_;
  int size_;
};

/// Calls `work(row, team)` for each row. Workers take whole rows for as long as that keeps them all
/// busy, and do the rest together, in a team of up to `team_size`.
template <class Work>
void share_rows(const Workers& workers, std::int64_t rows, std::int64_t team_size,
                const Work& work) {
  const Workers team = workers.at_most(team_size);
  const std::int64_t rest = rows % workers.size();
  const std::int64_t whole = 4 * rest < 3 * std::int64_t{team.size()} ? rows - rest : rows;
  const Workers alone = workers.at_most(1);
  Dealer dealer(whole, workers);
  workers.at_most(whole).run(
      [&](int worker) { dealer.drain(worker, [&](std::int64_t row) { work(row, alone); }); });
  for (std::int64_t row = whole; row < rows; ++row) work(row, team);
}

}  // namespace gemcut::cpu
