#pragma once

#include "problems/noise.h"

namespace gemcut::cpu {

void fill_with_noise(const NoiseProblem& problem, const Context& context);

}  // namespace gemcut::cpu
