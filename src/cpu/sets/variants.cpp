#include "cpu/sets/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

constexpr auto kUniqueVariants = std::to_array<Variant<UniqueProblem>>({
    {"runs", is_consecutive, always, unique_by_runs},
    {"bitmap", fits_bitmap, suits_bitmap, unique_by_bitmap},
    {"sort", is_flat, always, unique_by_sorting},
    {"words", has_slices, always, unique_by_words},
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
    {"pairs", fits_pairs, suits_pairs, mode_by_pairs},
    {"network", fits_mode_network, suits_mode_network, mode_by_network},
    {"counting", fits_counting, suits_counting, mode_by_counting},
    {"sort", always, always, mode_by_sorting},
});

bool has_boundaries(const SearchProblem& problem) { return problem.length > 0; }

/// Laying out a boundary costs as much as several steps of a bisection, and small searches are
/// shared among more workers as bisections.
bool suits_tree(const SearchProblem& problem) {
  return problem.length >= 4 && problem.rows * problem.queries >= 32'768 &&
         problem.queries * bit_width(problem.length) >= 4 * problem.length + 256;
}

constexpr auto kSearchVariants = std::to_array<Variant<SearchProblem>>({
    {"tree", has_boundaries, suits_tree, search_by_tree},
    {"bisection", always, always, search_by_bisection},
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

}  // namespace gemcut::cpu
