#pragma once

#include "core/variant.h"
#include "cpu/skeletons/reduce.h"
#include "problems/mask.h"

namespace gemcut::cpu {

void mark_trues(const MarkProblem& problem, const Context& context);
void write_coordinates(const CoordinatesProblem& problem, const Context& context);

/// Single elements that are contiguous on both sides.
bool fits_vectors(const PackProblem& problem);
void pack_by_vectors(const PackProblem& problem, const Context& context);
/// Any problem.
void pack_by_lists(const PackProblem& problem, const Context& context);

void blend_lines(const BlendProblem& problem, const Context& context);

void find_truths(const AnyProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context);

/// Whether the members lie close enough together. It reads them.
bool fits_bitmap(const MembersProblem& problem);
void find_in_bitmap(const MembersProblem& problem, const Context& context);
void find_in_table(const MembersProblem& problem, const Context& context);

}  // namespace gemcut::cpu
