#pragma once

#include "core/variant.h"
#include "problems/normalize.h"

namespace gemcut::cuda {

void pick_losses(const LossProblem& problem, const Context& context);

}  // namespace gemcut::cuda
