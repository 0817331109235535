#pragma once

#include "core/variant.h"
#include "problems/sample.h"

namespace gemcut::cpu {

/// Any problem, a row to a thread.
void sample_by_histogram(const SampleProblem& problem, const Context& context);

}  // namespace gemcut::cpu
