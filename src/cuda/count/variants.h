#pragma once

#include "core/variant.h"
#include "cuda/skeletons/reduction_walk.h"
#include "problems/count.h"
#include "problems/short_sums.h"

namespace gemcut::cuda {

void add_up(const SumProblem& problem, ReductionWalk walk, int least_pieces,
            const Context& context);
void add_short_rows(const ShortSumProblem& problem, const Context& context);
void count_in_caches(const BinProblem& problem, const Context& context);

}  // namespace gemcut::cuda
