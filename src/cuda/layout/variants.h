#pragma once

#include "core/variant.h"
#include "problems/layout.h"

namespace gemcut::cuda {

void remap_lines(const RemapProblem& problem, const Context& context);
/// The same, but always with 64-bit offsets, which the other uses only where it needs them.
void remap_wide_lines(const RemapProblem& problem, const Context& context);
void join_rows(const JoinProblem& problem, const Context& context);
void pool_windows(const PoolProblem& problem, const Context& context);

}  // namespace gemcut::cuda
