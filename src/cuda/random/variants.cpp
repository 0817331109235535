#include "cuda/random/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

/// Its brute force takes n^2 steps.
bool fits_tight_buckets(const PermutationProblem& problem) { return problem.length <= 10'000; }
/// Its buckets' slack is many times their size.
bool fits_small_buckets(const PermutationProblem& problem) { return problem.length <= 300'000; }

constexpr auto kPermutationVariants = std::to_array<Variant<PermutationProblem>>({
    {.name = "buckets", .run = permute_by_buckets},
    {.name = "small-buckets", .supports = fits_small_buckets, .run = permute_by_small_buckets},
    {.name = "tight-buckets", .supports = fits_tight_buckets, .run = permute_by_tight_buckets},
});

bool fits_one_pass(const MultinomialProblem& problem) {
  return problem.is_keyed && problem.draws() == 1 && problem.dtype != DType::float64 &&
         problem.weights.is_packed() && problem.weights.length <= INT32_MAX;
}

/// Where a warp's weights span rows, each of them takes an atomic operation.
bool suits_one_pass(const MultinomialProblem& problem) {
  return problem.weights.length >= 1024 ||
         problem.weights.count * problem.weights.length <= 1 << 16;
}

constexpr auto kMultinomialVariants = std::to_array<Variant<MultinomialProblem>>({
    {.name = "one-pass",
     .supports = fits_one_pass,
     .suits = suits_one_pass,
     .run = draw_in_one_pass},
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

}  // namespace gemcut::cuda
