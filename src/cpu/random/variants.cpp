#include "cpu/random/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

bool has_twister(const PermutationProblem& problem) { return problem.twister != nullptr; }
bool has_philox(const PermutationProblem& problem) { return problem.twister == nullptr; }

constexpr auto kPermutationVariants = std::to_array<Variant<PermutationProblem>>({
    {"swaps", has_twister, always, permute_by_swaps},
    {"sort", has_philox, always, permute_by_sorting},
});

bool fits_filter(const MultinomialProblem& problem) {
  return problem.is_race && problem.weights.is_packed();
}

/// Some ten weights for each sample pass the filter, and each of them takes a scalar logarithm.
/// Without the filter, only float64 needs that kind.
bool suits_filter(const MultinomialProblem& problem) {
  const std::int64_t per_sample = problem.key_dtype == DType::float64 ? 32 : 128;
  return problem.weights.length >= per_sample * (problem.samples() + 4) && !expects_ties(problem);
}

constexpr auto kMultinomialVariants = std::to_array<Variant<MultinomialProblem>>({
    {"filter", fits_filter, suits_filter, sample_by_filter},
    {"keys", is_race, always, sample_by_keys},
    {"inversion", is_no_race, always, sample_by_inversion},
});

}  // namespace

Variants<PermutationProblem> permutation_variants() { return kPermutationVariants; }
Variants<MultinomialProblem> multinomial_variants() { return kMultinomialVariants; }

}  // namespace gemcut::cpu
