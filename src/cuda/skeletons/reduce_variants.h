// The table of a reduction that needs no positions, and is not tuned.
#pragma once

#include <array>

#include "core/reduction.h"
#include "core/variant.h"
#include "cuda/skeletons/reduction_walk.h"

namespace gemcut::cuda {

inline bool fits_staging(const Reduction& input) {
  const Rows& rows = input.rows;
  return input.segments.count == 1 && rows.is_packed() &&
         rows.length * rows.width <= kMaxStagedRowBytes;
}

/// Rows of several whole packs need no staging, and would cause bank conflicts there.
inline bool suits_staging(const Rows& rows) {
  const std::int64_t bytes = rows.length * rows.width;
  return (bytes == 16 || bytes % 16 != 0) && rows.count >= 4096;
}

/// Lanes that take the rows of an expanded input share their loads, which gains only if those
/// would otherwise be far apart.
inline bool suits_walking_across(const Reduction& input) {
  const Rows& rows = input.rows;
  return (rows.is_interleaved() &&
          (rows.pitch() != 0 || (rows.step != 1 && rows.run_size() >= 32))) ||
         input.row_size() == 1;
}

/// `Reduce` takes the problem, a walk, the least number of pieces and the context.
template <class Problem, auto Reduce>
inline constexpr auto kPlainReductionVariants = std::to_array<Variant<Problem>>({
    {.name = "staged",
     .supports = [](const Problem& problem) { return fits_staging(problem.input); },
     .suits = [](const Problem& problem) { return suits_staging(problem.input.rows); },
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::staged, 1, context); }},
    {.name = "across",
     .suits = [](const Problem& problem) { return suits_walking_across(problem.input); },
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::across, 1, context); }},
    {.name = "along",
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::along, 1, context); }},
    // It lets small tests reach the code that cuts a few long rows into pieces.
    {.name = "along-cut",
     .suits = never,
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::along, 5, context); }},
});

}  // namespace gemcut::cuda
