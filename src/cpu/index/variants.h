#pragma once

#include "core/variant.h"
#include "problems/index.h"

namespace gemcut::cpu {

/// One lookup, with a stride.
void gather_directly(const GatherProblem& problem, const Context& context);
/// Any lookups.
void gather_by_offsets(const GatherProblem& problem, const Context& context);
/// Items that are wide enough to be cut among the threads.
void gather_by_parts(const GatherProblem& problem, const Context& context);

void sum_counts(const CountsProblem& problem, const Context& context);
void repeat_by_splats(const RepeatProblem& problem, const Context& context);

}  // namespace gemcut::cpu
