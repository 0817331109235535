#pragma once

#include "cuda/queue.cuh"
#include "problems/sets.h"

namespace gemcut::cuda {

/// Writes an entry for each run of equal neighbours in a sequence of the problem's slices. Slice
/// `order[i]` is its i-th, or slice i if that is null. `sorted`, for single elements, holds them in
/// that sequence.
void write_runs(const UniqueProblem& problem, const void* sorted, const std::int64_t* order,
                Queue& queue);

/// Copies the slices that the entries' first indices name to their values.
void gather_slices(const UniqueProblem& problem, const Entries& entries, std::int64_t total,
                   Queue& queue);

}  // namespace gemcut::cuda
