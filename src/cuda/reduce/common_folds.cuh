// Sums, squares, moments and exponentials, for the kernels that are compiled once for each.
#pragma once

#include "cuda/reduce/tally.cuh"

namespace gemcut::cuda {

template <class Real, class T>
__device__ __forceinline__ Tally<Real> tally_of_one(Fold fold, T element) {
  const auto x = static_cast<Real>(static_cast<SumOf<T>>(element));
  if (!has_center(fold)) return {{0, fold == Fold::squares ? x * x : x, 0}, 1};
  if (fold == Fold::moments) return {{x, x * 0, x * 0}, 1};
  return {{isnan(x) ? -HUGE_VALF : x, isnan(x) ? x : 1, 0}, 1};
}

/// Naming the finishes that a fold can have lets the compiler drop the others.
template <Fold Kind, class Real>
__device__ __forceinline__ Outcome<Real> outcome_for(const Recipe& recipe, Folded<Real> row,
                                                     int count) {
  using enum Finish;
  const auto as = [&](Finish finish) {
    return outcome_of<float, Real>(finish, recipe, row, static_cast<Real>(count));
  };
  const Finish own = recipe.finish;
  if (Kind == Fold::sum) return as(quotient);
  if (Kind == Fold::squares) return rewrites(own) ? as(root_mean_square) : as(square_root);
  if (Kind == Fold::moments)
    return rewrites(own) ? as(standard) : as(own == variance ? variance : deviation);
  if (exponentiates(own)) return as(own == softmax ? softmax : softmax_or_zeros);
  if (rewrites(own)) return as(log_softmax);
  return as(own == log_sum_exp ? log_sum_exp : log_sum_and_center);
}

/// Calls `use.template operator()<T, Kind>()`.
template <class Use>
void with_common_fold(const RowwiseProblem& problem, const Use& use) {
  with_float(problem.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>) {
      const Fold fold = problem.recipe.fold;
      if (fold == Fold::sum) return use.template operator()<T, Fold::sum>();
      if (fold == Fold::squares) return use.template operator()<T, Fold::squares>();
      if (fold == Fold::moments) return use.template operator()<T, Fold::moments>();
      use.template operator()<T, Fold::exponentials>();
    }
  });
}

}  // namespace gemcut::cuda
