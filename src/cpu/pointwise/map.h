// The map skeleton, for the families that bring functions of their own.
#pragma once

#include "cpu/pointwise/vector_kernels.h"

namespace gemcut::cpu {

struct MapFunction {
  Compute compute = nullptr;  ///< Null for a copy.
  int input_count = 1;
  std::uint64_t third = 0;  ///< Passed on to `compute`.
  int cost = 1;             ///< Of an element, as a multiple of an addition's.
};

void map_with(const MapProblem& problem, const MapFunction& function, const Context& context);

}  // namespace gemcut::cpu
