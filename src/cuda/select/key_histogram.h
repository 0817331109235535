#pragma once

#include "gemcut/context.h"
#include "problems/key_histogram.h"

namespace gemcut::cuda {

void count_keys(const KeyHistogramProblem& problem, const Context& context);

}  // namespace gemcut::cuda
