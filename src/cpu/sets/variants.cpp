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

bool suits_mode_network(const ModeProblem& problem) {
  const Rows& keys = problem.keys;
  return has_many_rows(problem) && keys.length <= (problem.codec.is_float() ? 128 : 24);
}

bool fits_counting(const ModeProblem& problem) { return problem.keys.length <= UINT32_MAX; }

bool suits_counting(const ModeProblem& problem) { return may_be_dense(problem.codec); }

constexpr auto kModeVariants = std::to_array<Variant<ModeProblem>>({
    {"pairs", fits_pairs, has_many_rows, mode_by_pairs},
    {"network", fits_mode_network, suits_mode_network, mode_by_network},
    {"counting", fits_counting, suits_counting, mode_by_counting},
    {"sort", always, always, mode_by_sorting},
});

bool has_boundaries(const SearchProblem& problem) { return problem.length > 0; }

/// Laying out a boundary costs about as much as one step of a bisection.
bool suits_tree(const SearchProblem& problem) {
  return problem.queries * bit_width(problem.length) >= problem.length + 64;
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
