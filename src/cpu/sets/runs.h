#pragma once

#include "gemcut/context.h"
#include "problems/sets.h"

namespace gemcut::cpu {

/// Writes an entry for each run of equal neighbours in a sequence of the problem's slices. Slice
/// `order[i]` is its i-th, or slice i if that is null. `sorted`, for single elements, holds them in
/// that sequence.
void write_runs(const UniqueProblem& problem, const void* sorted, const std::int64_t* order,
                const Context& context);

}  // namespace gemcut::cpu
