#pragma once

#include "core/variant.h"
#include "problems/index.h"

namespace gemcut::cuda {

/// Any problem.
void gather_by_units(const GatherProblem& problem, const Context& context, TileSize tile_size);
/// The same with 64-bit offsets, which otherwise only huge arrays reach.
void gather_by_wide_offsets(const GatherProblem& problem, const Context& context);

/// An axis along which the indices stay the same.
bool fits_interleaving(const GatherProblem& problem);
void gather_by_interleaving(const GatherProblem& problem, const Context& context);

bool fits_planes(const GatherProblem& problem);
void gather_by_planes(const GatherProblem& problem, const Context& context);

/// The same elements of many contiguous rows that fit in shared memory.
bool fits_staged_rows(const GatherProblem& problem);
void gather_from_staged_rows(const GatherProblem& problem, const Context& context);

void sum_counts(const CountsProblem& problem, const Context& context);
void repeat_by_search(const RepeatProblem& problem, const Context& context);

}  // namespace gemcut::cuda
