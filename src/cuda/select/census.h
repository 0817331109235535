#pragma once

#include "gemcut/context.h"
#include "problems/census.h"

namespace gemcut::cuda {

void take_census(const CensusProblem& problem, const Context& context);

}  // namespace gemcut::cuda
