// How a gather's work is divided.
#pragma once

#include <algorithm>

#include "cpu/skeletons/prefetch.h"
#include "cpu/workers.h"
#include "problems/index.h"

namespace gemcut::cpu {

/// An item's cost in bytes: its size, plus a fixed amount for its lookup.
inline std::int64_t cost_of_item(const GatherProblem& problem) {
  return problem.item_bytes + (problem.unraveling != nullptr ? 64 : 16);
}

/// Some 3 us of copying.
inline constexpr std::int64_t kGatherGrain = 64 << 10;

inline Workers workers_for(const GatherProblem& problem, const Context& context) {
  return Workers(context).at_most(problem.loop.count * cost_of_item(problem) / kGatherGrain);
}

/// Tiles are large enough that finding their place costs little, yet each worker gets several.
inline std::int64_t items_per_tile(const GatherProblem& problem, const Workers& workers) {
  if (workers.size() == 1) return problem.loop.count;
  const std::int64_t most = ceil_div(4 * kGatherGrain, cost_of_item(problem));
  return std::min(most, ceil_div(problem.loop.count, 4 * std::int64_t{workers.size()}));
}

}  // namespace gemcut::cpu
