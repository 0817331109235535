#include "cuda/random/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

/// Its brute force takes n^2 steps.
bool fits_tight_buckets(const PermutationProblem& problem) { return problem.length <= 10'000; }
/// Its buckets' slack is many times their size.
bool fits_small_buckets(const PermutationProblem& problem) { return problem.length <= 300'000; }

constexpr auto kPermutationVariants = std::to_array<Variant<PermutationProblem>>({
    {"buckets", always, always, permute_by_buckets},
    {"small-buckets", fits_small_buckets, always, permute_by_small_buckets},
    {"tight-buckets", fits_tight_buckets, always, permute_by_tight_buckets},
});

bool fits_one_pass(const MultinomialProblem& problem) {
  return problem.is_race && problem.samples() == 1 && problem.dtype != DType::float64 &&
         problem.weights.is_packed() && problem.weights.length <= INT32_MAX;
}

/// Where a warp's weights span rows, each of them takes an atomic operation.
bool suits_one_pass(const MultinomialProblem& problem) {
  return problem.weights.length >= 1024 ||
         problem.weights.count * problem.weights.length <= 1 << 16;
}

constexpr auto kMultinomialVariants = std::to_array<Variant<MultinomialProblem>>({
    {"one-pass", fits_one_pass, suits_one_pass, sample_in_one_pass},
    {"keys", is_race, always, sample_by_keys},
    {"inversion", is_no_race, always, sample_by_inversion},
});

}  // namespace

Variants<PermutationProblem> permutation_variants() { return kPermutationVariants; }
Variants<MultinomialProblem> multinomial_variants() { return kMultinomialVariants; }

}  // namespace gemcut::cuda
