#pragma once

#include "core/variant.h"
#include "problems/reduce.h"

namespace gemcut::cuda {

inline constexpr int kLongestShortRow = 8;
void fold_short_rows(const RowwiseProblem& problem, const Context& context);

/// `cuts` makes pieces of rows that need none, for tests.
void walk_rows(const RowwiseProblem& problem, bool walks_across, bool cuts, const Context& context);
void stream_rows(const RowwiseProblem& problem, bool walks_across, bool cuts,
                 const Context& context);

}  // namespace gemcut::cuda
