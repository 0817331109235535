#include "cpu/random/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

bool has_twister(const PermutationProblem& problem) { return problem.twister != nullptr; }
bool has_philox(const PermutationProblem& problem) { return problem.twister == nullptr; }

constexpr auto kPermutationVariants = std::to_array<Variant<PermutationProblem>>({
    {.name = "swaps", .supports = has_twister, .run = permute_by_swaps},
    {.name = "sort", .supports = has_philox, .run = permute_by_sorting},
});

bool fits_filter(const MultinomialProblem& problem) {
  return problem.is_keyed && problem.weights.is_packed();
}

/// Some ten weights for each draw pass the filter, and each of them takes a scalar logarithm.
/// Without the filter, only float64 needs that kind.
bool suits_filter(const MultinomialProblem& problem) {
  const std::int64_t per_draw = problem.key_dtype == DType::float64 ? 32 : 128;
  return problem.weights.length >= per_draw * (problem.draws() + 4) && !expects_ties(problem);
}

constexpr auto kMultinomialVariants = std::to_array<Variant<MultinomialProblem>>({
    {.name = "filter", .supports = fits_filter, .suits = suits_filter, .run = draw_by_filter},
    {.name = "keys", .supports = is_keyed, .run = draw_by_keys},
    {.name = "inversion", .supports = is_not_keyed, .run = draw_by_inversion},
});

}  // namespace

template <>
Variants<PermutationProblem> variants() {
  return kPermutationVariants;
}
template <>
Variants<MultinomialProblem> variants() {
  return kMultinomialVariants;
}

}  // namespace gemcut::cpu
