#include "cuda/sets/variants.h"

#include <array>

#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

/// A survey that finds too wide a range has cost as much as sorting a few elements does.
bool is_worth_a_survey(const UniqueProblem& problem) {
  return suits_bitmap(problem) && (problem.width <= 2 || problem.count > 4096);
}

/// It must also repay a look for NaNs.
bool suits_cub(const UniqueProblem& problem) { return problem.count >= 4 * kLeastLengthForCub; }

constexpr auto kUniqueVariants = std::to_array<Variant<UniqueProblem>>({
    {"runs", is_consecutive, always, unique_by_runs},
    {"bitmap", fits_bitmap, is_worth_a_survey, unique_by_bitmap},
    {"cub", fits_cub, suits_cub, unique_by_cub},
    {"sort", is_flat, always, unique_by_sorting},
    {"words", has_slices, always, unique_by_words},
});

constexpr auto kModeVariants = std::to_array<Variant<ModeProblem>>({
    {"hashing", fits_hashing, always, mode_by_hashing},
    {"sort", always, always, mode_by_sorting},
});

/// Each block copies the tree's top, and a deep tree is a pass over all boundaries.
bool suits_tree(const SearchProblem& problem) {
  const std::int64_t least_queries = problem.length < 1 << 16 ? problem.length / 2 : problem.length;
  return problem.length > kFewBoundaries &&
         problem.queries >= std::max<std::int64_t>(least_queries, 512) &&
         problem.rows * problem.queries >= 1 << 20;
}

constexpr auto kSearchVariants = std::to_array<Variant<SearchProblem>>({
    {"tree", fits_tree, suits_tree, search_by_tree},
    {"bisection", always, always, search_by_bisection},
    {"deep-tree",
     [](const SearchProblem& problem) { return problem.rows == 1 && fits_tree(problem); }, always,
     search_by_deep_tree},
});

}  // namespace

template <>
Variants<UniqueProblem> sets_variants() {
  return kUniqueVariants;
}

template <>
Variants<ModeProblem> sets_variants() {
  return kModeVariants;
}

template <>
Variants<SearchProblem> sets_variants() {
  return kSearchVariants;
}

}  // namespace gemcut::cuda
