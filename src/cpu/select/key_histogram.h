#pragma once

#include "gemcut/context.h"
#include "problems/key_histogram.h"

namespace gemcut::cpu {

void count_keys(const KeyHistogramProblem& problem, const Context& context);

}  // namespace gemcut::cpu
