// Cuts the output into a range for each worker. A subsample of the updates sets the ranges, so that
// they are equally busy.
#pragma once

#include "cpu/scatter/owner.h"

namespace gemcut::cpu {

/// More owners would spend longer on choosing their updates than on making them.
inline constexpr int kMaxOwners = 32;

class Ranges {
 public:
  Ranges(const ScatterPlan& plan, int wanted) {
    const ScatterProblem& problem = plan.problem();
    const Reach reach = problem.reach();
    bounds_[0] = reach.least;
    if (wanted > 1) split(plan, std::min(wanted, kMaxOwners));
    bounds_[++size_] = plan.is_tiled() ? problem.dense_bytes : reach.greatest + 1;
  }

  [[nodiscard]] int size() const { return size_; }
  Range operator[](int owner) const { return {bounds_[owner], bounds_[owner + 1]}; }

 private:
  void split(const ScatterPlan& plan, int wanted) {
    const auto& loop = plan.problem().loop;
    const auto count =
        std::min<std::int64_t>({Batch::kSize, loop.count, 32 * wanted + loop.count / 8192});
    const std::int64_t spacing = loop.count / count;
    Batch sample;
    for (std::int64_t i = 0; i < count; ++i) {
      // An even spacing might fall in step with a pattern in the indices.
      plan.append(sample, loop.place_of(i * spacing + i * 0x9E3779B1 % spacing), {}, 1);
    }
    std::int64_t* first = sample.targets.data();
    std::int64_t* const end = first + sample.size;
    std::sort(first, end);
    // One place can't be split between owners, so the remaining owners share what is left after it.
    for (; wanted > 1 && first != end; --wanted) {
      std::int64_t* const even = first + (end - first) / wanted;
      const auto [low, high] = std::equal_range(first, end, *even);
      first = low > first && (even - low <= high - even || high == end) ? low : high;
      if (first != end) bounds_[++size_] = *first;
    }
  }

  std::array<std::int64_t, kMaxOwners + 1> bounds_;
  int size_ = 0;
};

}  // namespace gemcut::cpu
