#include "cuda/sets/variants.h"

#include <array>

#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

/// A first pass that finds too wide a range has cost as much as sorting a few elements does.
bool repays_bitmap(const UniqueProblem& problem) {
  return suits_bitmap(problem) && (problem.width <= 2 || problem.count > 4096);
}

bool suits_cub(const UniqueProblem& problem) { return problem.count >= kLeastLengthForCub; }

constexpr auto kUniqueVariants = std::to_array<Variant<UniqueProblem>>({
    {.name = "runs", .supports = is_consecutive, .run = unique_by_runs},
    {.name = "bitmap", .supports = fits_bitmap, .suits = repays_bitmap, .run = unique_by_bitmap},
    {.name = "cub", .supports = fits_cub, .suits = suits_cub, .run = unique_by_cub},
    {.name = "sort", .supports = is_flat, .run = unique_by_sorting},
    {.name = "words", .supports = has_slices, .run = unique_by_words},
});

constexpr auto kModeVariants = std::to_array<Variant<ModeProblem>>({
    {.name = "lone",
     .supports = [](const auto& problem) { return problem.keys.length == 1; },
     .run =
         [](const auto& problem, const auto& context) {
           copy_lone_elements(SortProblem::of_lone_elements(problem), context);
         }},
    {.name = "hashing", .supports = fits_hashing, .run = mode_by_hashing},
    {.name = "sort", .run = mode_by_sorting},
});

/// Each block copies the tree's top, and a deep tree is a pass over all boundaries.
bool suits_tree(const SearchProblem& problem) {
  const std::int64_t least_queries = problem.length < 1 << 16 ? problem.length / 2 : problem.length;
  return problem.length > kFewBoundaries &&
         problem.queries >= std::max<std::int64_t>(least_queries, 512) &&
         problem.rows * problem.queries >= 1 << 20;
}

bool fits_deep_tree(const SearchProblem& problem) {
  return problem.rows == 1 && fits_tree(problem);
}

constexpr auto kSearchVariants = std::to_array<Variant<SearchProblem>>({
    {.name = "tree", .supports = fits_tree, .suits = suits_tree, .run = search_by_tree},
    {.name = "bisection", .run = search_by_bisection},
    {.name = "deep-tree", .supports = fits_deep_tree, .run = search_by_deep_tree},
});

}  // namespace

template <>
Variants<UniqueProblem> variants() {
  return kUniqueVariants;
}

template <>
Variants<ModeProblem> variants() {
  return kModeVariants;
}

template <>
Variants<SearchProblem> variants() {
  return kSearchVariants;
}

}  // namespace gemcut::cuda
