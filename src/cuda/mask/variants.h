#pragma once

#include "core/variant.h"
#include "cuda/skeletons/reduction_walk.h"
#include "problems/mask.h"

namespace gemcut::cuda {

void mark_trues(const MarkProblem& problem, const Context& context);

// These take 64-bit offsets if they need them, or if `is_wide`.
void write_coordinates(const CoordinatesProblem& problem, const Context& context, bool is_wide);
void pack_by_lists(const PackProblem& problem, const Context& context, bool is_wide);
void blend_units(const BlendProblem& problem, const Context& context, bool is_wide);

void find_truths(const AnyProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context);

/// Compares each element with every member.
void find_by_comparing(const MembersProblem& problem, const Context& context);
void find_in_table(const MembersProblem& problem, const Context& context);

}  // namespace gemcut::cuda
