#pragma once

#include "core/variant.h"
#include "problems/scatter.h"

namespace gemcut::cuda {

void begin_output(const StartProblem& problem, const Context& context);

/// Assignments, in this many passes over the indices. These three take 64-bit offsets if they need
/// them, or if `is_wide`.
void store_units(const ScatterProblem& problem, const Context& context, int passes, bool is_wide);
/// Sums of floats, and of integers of 32 bits or more.
void add_atomically(const ScatterProblem& problem, const Context& context, bool caches,
                    bool is_wide);
/// Any other combination.
void combine_atomically(const ScatterProblem& problem, const Context& context, bool is_wide);

/// Floating sums in a fixed order.
void add_in_order(const ScatterProblem& problem, const Context& context);

/// Floating sums and products of up to 16 slices, in the order of their indices.
bool has_few_slices(const ScatterProblem& problem);
void combine_in_turns(const ScatterProblem& problem, const Context& context);

void reduce_segments(const SegmentProblem& problem, const Context& context);
void write_one_hot(const OneHotProblem& problem, const Context& context);

/// Zero unless the last axis cuts a dense output into slabs that are assigned to.
std::int64_t windows_per_slab(const ScatterProblem& problem);
void store_by_slabs(const ScatterProblem& problem, const Context& context);

}  // namespace gemcut::cuda
