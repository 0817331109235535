// The table of a reduction that needs no positions, and is not tuned.
#pragma once

#include <array>

#include "core/variant.h"
#include "cpu/skeletons/reduce.h"

namespace gemcut::cpu {

/// A block needs enough rows to be worth setting up.
inline bool suits_walking_across(const Rows& rows) {
  return rows.run_size() >= 8 && rows.run_size() * rows.length >= 64;
}

/// Short rows, and those whose neighbours share their cache lines.
inline bool suits_staging(const Rows& rows) {
  return rows.count >= 8 && (rows.length < 12 || rows.is_interleaved());
}

/// `Reduce` takes the problem, a walk, the least number of pieces and the context.
template <class Problem, auto Reduce>
inline constexpr auto kPlainReductionVariants = std::to_array<Variant<Problem>>({
    {.name = "across",
     .supports = [](const Problem& problem) { return problem.input.rows.pitch() == 1; },
     .suits = [](const Problem& problem) { return suits_walking_across(problem.input.rows); },
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::across, 1, context); }},
    {.name = "staged",
     .suits = [](const Problem& problem) { return suits_staging(problem.input.rows); },
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::staged, 1, context); }},
    {.name = "along",
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::along, 1, context); }},
    // It lets small tests reach the code that cuts a few long rows into pieces.
    {.name = "along-cut",
     .suits = never,
     .run = [](const Problem& problem,
               const Context& context) { Reduce(problem, ReductionWalk::along, 5, context); }},
});

}  // namespace gemcut::cpu
