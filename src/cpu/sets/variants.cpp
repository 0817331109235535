#include "cpu/sets/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

constexpr auto kUniqueVariants = std::to_array<Variant<UniqueProblem>>({
    {.name = "runs", .supports = is_consecutive, .run = unique_by_runs},
    {.name = "bitmap", .supports = fits_bitmap, .suits = suits_bitmap, .run = unique_by_bitmap},
    {.name = "sort", .supports = is_flat, .run = unique_by_sorting},
    {.name = "words", .supports = has_slices, .run = unique_by_words},
});

bool has_many_rows(const ModeProblem& problem) { return problem.keys.count >= 8; }

/// Counting a row of integers in a small range costs less than a few dozen of its pairs.
bool suits_pairs(const ModeProblem& problem) {
  return has_many_rows(problem) &&
         (problem.codec.is_float() || problem.keys.length <= (problem.keys.width == 8 ? 40 : 64));
}

bool suits_mode_network(const ModeProblem& problem) {
  return problem.keys.count >= 64 && problem.codec.is_float() && problem.keys.length <= 128;
}

bool fits_counting(const ModeProblem& problem) { return problem.keys.length <= UINT32_MAX; }

bool suits_counting(const ModeProblem& problem) { return may_be_dense(problem.codec); }

constexpr auto kModeVariants = std::to_array<Variant<ModeProblem>>({
    {.name = "pairs", .supports = fits_pairs, .suits = suits_pairs, .run = mode_by_pairs},
    {.name = "network",
     .supports = fits_mode_network,
     .suits = suits_mode_network,
     .run = mode_by_network},
    {.name = "counting",
     .supports = fits_counting,
     .suits = suits_counting,
     .run = mode_by_counting},
    {.name = "sort", .run = mode_by_sorting},
});

bool has_boundaries(const SearchProblem& problem) { return problem.length > 0; }

/// Laying out a boundary costs as much as several steps of a bisection, and small searches are
/// shared among more workers as bisections.
bool suits_tree(const SearchProblem& problem) {
  return problem.length >= 4 && problem.rows * problem.queries >= 32'768 &&
         problem.queries * bit_width(problem.length) >= 4 * problem.length + 256;
}

constexpr auto kSearchVariants = std::to_array<Variant<SearchProblem>>({
    {.name = "tree", .supports = has_boundaries, .suits = suits_tree, .run = search_by_tree},
    {.name = "bisection", .run = search_by_bisection},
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

}  // namespace gemcut::cpu
