#pragma once

#include "core/variant.h"
#include "problems/layout.h"

namespace gemcut::cuda {

/// Planes need a `plane_axis`. With `is_wide` offsets have 64 bits even where 32 would do.
void remap_units(const RemapProblem& problem, const Context& context, bool takes_planes,
                 bool is_wide);
void join_rows(const JoinProblem& problem, const Context& context);
void pool_windows(const PoolProblem& problem, const Context& context);

}  // namespace gemcut::cuda
