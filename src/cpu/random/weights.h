// Weights as the numbers that keys are computed with: double for float64, and otherwise float.
#pragma once

#include <array>

#include "cpu/random/vector_kernels.h"
#include "problems/random.h"

namespace gemcut::cpu {

template <class Function>
void with_real(DType dtype, const Function& function) {
  if (dtype == DType::float64) return function(double{});
  function(float{});
}

template <class Real>
class WeightReader {
 public:
  WeightReader(const MultinomialProblem& problem, const RandomKernels& kernels)
      : problem_(problem), kernels_(kernels) {}

  /// Up to `kDrawBlock` weights, in the order of memory. They last until the next call.
  const Real* read(std::int64_t first, int count) {
    if constexpr (sizeof(Real) == 4) {
      if (problem_.weights.width == 2) {
        kernels_.widen(problem_.weights.elements<std::uint16_t>() + first, problem_.dtype, count,
                       widened_.data());
        return widened_.data();
      }
    }
    return problem_.weights.elements<Real>() + first;
  }

 private:
  const MultinomialProblem& problem_;
  const RandomKernels& kernels_;
  std::array<Real, kDrawBlock> widened_;
};

/// The key of a positive weight.
template <class Real>
Real exponential_key(Real weight, Real exponential, DType key_dtype) {
  if constexpr (sizeof(Real) == 4) {
    const auto rounded = [&](float number) {
      return float_from(key_dtype, bits_from(key_dtype, number));
    };
    return rounded(weight / rounded(exponential));
  } else {
    return weight / exponential;
  }
}

}  // namespace gemcut::cpu
