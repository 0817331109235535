// Repeats elements. Threads share out the output, so that no count is too large for an even split.
// An element is written a cache line's worth of times whatever its count, and the next overwrites
// the excess: most counts then take no branch that could be mispredicted.

#include <algorithm>
#include <utility>

#include "cpu/index/variants.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

constexpr std::int64_t kGrain = 1 << 14;

template <class Use>
decltype(auto) with_counts(const Counts& counts, const Use& use) {
  if (counts.is_narrow) return use(static_cast<const std::int32_t*>(counts.data));
  return use(static_cast<const std::int64_t*>(counts.data));
}

/// Negative if a count is bad.
std::int64_t sum_of_tile(const Counts& counts, std::int64_t tile) {
  return with_counts(counts, [&](const auto* data) -> std::int64_t {
    const std::int64_t end = std::min((tile + 1) * Counts::kTile, counts.size);
    std::uint64_t sum = 0;
    std::uint64_t bits = 0;
    for (std::int64_t i = tile * Counts::kTile; i < end; ++i) {
      const auto count = static_cast<std::uint64_t>(std::int64_t{data[i * counts.step]});
      sum += count;
      bits |= count;
    }
    return bits < Counts::kMaxCount ? static_cast<std::int64_t>(sum) : -1;
  });
}

/// Even if another thread has changed the counts, it reads only within them and fills the whole
/// range.
template <class Bits, class Count>
void repeat_range(const RepeatProblem problem, const Count* counts, Range range) {
  constexpr std::int64_t kSplat = 64 / sizeof(Bits);
  const std::int64_t* const starts = problem.counts.starts;
  const std::int64_t tile =
      std::upper_bound(starts, starts + problem.counts.tiles(), range.begin) - starts - 1;
  const std::int64_t last = problem.counts.size - 1;
  const auto count_of = [&](std::int64_t i) {
    return load_once(counts + i * problem.counts.step) & (Counts::kMaxCount - 1);
  };
  std::int64_t i = tile * Counts::kTile;
  std::int64_t count = starts[tile] + count_of(i) - range.begin;
  while (count <= 0 && i < last) count += count_of(++i);

  Bits* to = static_cast<Bits*>(problem.output) + (range.begin - problem.first);
  Bits* const end = to + range.size();
  for (; i < last && count < end - to; count = count_of(++i)) {
    const auto element = problem.element<Bits>(i);
    if (count <= kSplat && kSplat <= end - to) {
      for (std::int64_t k = 0; k < kSplat; ++k) to[k] = element;
    } else {
      std::fill_n(to, count, element);
    }
    to += count;
  }
  std::fill(to, end, problem.element<Bits>(i));
}

}  // namespace

void sum_counts(const CountsProblem& problem, const Context& context) {
  const Counts& counts = problem.counts;
  const Workers workers = Workers(context).at_most(counts.size / kGrain);
  workers.run([&](int worker) {
    const Range share = workers.share(worker, counts.tiles());
    for (std::int64_t tile = share.begin; tile < share.end; ++tile) {
      counts.starts[tile] = sum_of_tile(counts, tile);
    }
  });
  std::int64_t total = 0;
  for (std::int64_t tile = 0; tile < counts.tiles() && total >= 0; ++tile) {
    const std::int64_t sum = std::exchange(counts.starts[tile], total);
    total = sum < 0 || total + sum > Counts::kMaxTotal ? -1 : total + sum;
  }
  counts.starts[counts.tiles()] = total;
  *problem.total = *problem.total < 0 || *problem.total == total ? total : -1;
}

void repeat_by_splats(const RepeatProblem& problem, const Context& context) {
  const Workers workers = Workers(context).at_most(problem.length / kGrain);
  workers.run([&](int worker) {
    const Range share = workers.share(worker, problem.length);
    with_width(problem.width, [&]<class Bits>(Bits) {
      with_counts(problem.counts, [&](const auto* counts) {
        repeat_range<Bits>(problem, counts,
                           {problem.first + share.begin, problem.first + share.end});
      });
    });
  });
}

}  // namespace gemcut::cpu
