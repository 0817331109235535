#pragma once

#include "core/variant.h"
#include "problems/layout.h"

namespace gemcut::cpu {

void remap_boxes(const RemapProblem& problem, const Context& context);
void resize_lines(const RemapProblem& problem, const Context& context);

bool fits_interleaving(const JoinProblem& problem);
void interleave_parts(const JoinProblem& problem, const Context& context);
void join_rows(const JoinProblem& problem, const Context& context);
void pool_windows(const PoolProblem& problem, const Context& context);

}  // namespace gemcut::cpu
