#pragma once

#include "cuda/assertion.cuh"
#include "problems/random.h"

namespace gemcut::cuda {

template <class Real>
__device__ __forceinline__ bool is_weight(Real weight) {
  return weight >= 0 && weight < INFINITY;
}

/// `witness` is a bad weight if the row has one, and otherwise a positive one if it has that.
__device__ inline bool accepts_row(const MultinomialProblem& problem, double witness) {
  const bool is_valid = is_weight(witness) && witness > 0;
  if (!is_valid && problem.asserts) {
    fail_assertion("multinomial",
                   witness == 0 ? "invalid multinomial distribution (sum of probabilities <= 0)"
                                : "probability tensor contains either `inf`, `nan` or element < 0");
  }
  return is_valid;
}

}  // namespace gemcut::cuda
