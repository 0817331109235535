// How a gather's work is divided.
#pragma once

#include <algorithm>

#include "cpu/workers.h"
#include "problems/index.h"

namespace gemcut::cpu {

/// An item costs its bytes, and as much as some more for its lookup.
inline std::int64_t cost_of_item(const GatherProblem& problem) { return problem.item_bytes + 16; }

/// Some 3 us of copying.
inline constexpr std::int64_t kGatherGrain = 64 << 10;

inline Workers workers_for(const GatherProblem& problem, const Context& context) {
  return Workers(context).at_most(problem.loop.count * cost_of_item(problem) / kGatherGrain);
}

/// Large enough to repay finding a tile's place, but several for each worker.
inline std::int64_t items_per_tile(const GatherProblem& problem, const Workers& workers) {
  if (workers.size() == 1) return problem.loop.count;
  const std::int64_t most = ceil_div(4 * kGatherGrain, cost_of_item(problem));
  return std::min(most, ceil_div(problem.loop.count, 4 * std::int64_t{workers.size()}));
}

/// A prefetch never faults, so its index needs no check.
inline void prefetch_unchecked(const std::byte* table, std::uint64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): adding to the pointer might overflow.
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(table) + offset));
}

/// Fetches the start of an item. The processor then sees for itself that the rest is wanted.
inline void prefetch_item(const std::byte* item, std::int64_t bytes) {
  constexpr std::int64_t kLine = 64;
  constexpr std::int64_t kMostBytes = 8 * kLine;
  const std::int64_t end = std::min(bytes, kMostBytes);
  for (std::int64_t at = 0; at < end; at += kLine) __builtin_prefetch(item + at);
  __builtin_prefetch(item + end - 1);
}

}  // namespace gemcut::cpu
