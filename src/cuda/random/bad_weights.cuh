#pragma once

#include "problems/random.h"

// PyTorch's users expect this of bad weights in every build, so `assert` itself won't do.
extern "C" __host__ __device__ void __assert_fail(const char*, const char*, unsigned,
                                                  const char*) noexcept;

namespace gemcut::cuda {

template <class Real>
__device__ __forceinline__ bool is_weight(Real weight) {
  return weight >= 0 && weight < INFINITY;
}

/// `witness` is a bad weight if the row has one, and otherwise a positive one if it has that.
__device__ inline bool accepts_row(const MultinomialProblem& problem, double witness) {
  const bool is_valid = is_weight(witness) && witness > 0;
  if (!is_valid && problem.asserts) {
    __assert_fail(witness == 0 ? "invalid multinomial distribution (sum of probabilities <= 0)"
                               : "probability tensor contains either `inf`, `nan` or element < 0",
                  "gemcut", 0, "multinomial");
  }
  return is_valid;
}

}  // namespace gemcut::cuda
