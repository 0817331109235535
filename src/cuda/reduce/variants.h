#pragma once

#include "core/variant.h"
#include "problems/reduce.h"

namespace gemcut::cuda {

inline constexpr int kLongestShortRow = 8;
void fold_short_rows(const RowwiseProblem& problem, const Context& context);

/// Tests can have pieces made of rows that need none, and say how those are merged.
enum class Cuts : std::uint8_t { as_needed, launches, clusters };

void walk_rows(const RowwiseProblem& problem, bool walks_across, Cuts cuts, const Context& context);
void stream_rows(const RowwiseProblem& problem, bool walks_across, Cuts cuts,
                 const Context& context);

}  // namespace gemcut::cuda
