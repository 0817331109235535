#pragma once

#include "core/variant.h"
#include "problems/sets.h"

namespace gemcut::cuda {

/// Consecutive entries.
void unique_by_runs(const UniqueProblem& problem, const Context& context);
/// Single elements in a small range. It sorts those that turn out not to be.
void unique_by_bitmap(const UniqueProblem& problem, const Context& context);
/// Single float32 elements, with no positions. Inputs with a NaN are passed on to
/// `unique_by_sorting`.
bool fits_cub(const UniqueProblem& problem);
void unique_by_cub(const UniqueProblem& problem, const Context& context);
/// Single elements.
void unique_by_sorting(const UniqueProblem& problem, const Context& context);
/// Slices.
void unique_by_words(const UniqueProblem& problem, const Context& context);

/// Rows that fit in shared memory.
bool fits_hashing(const ModeProblem& problem);
void mode_by_hashing(const ModeProblem& problem, const Context& context);
void mode_by_sorting(const ModeProblem& problem, const Context& context);

/// With up to this many boundaries, a search is quicker than the load of its value.
inline constexpr std::int64_t kFewBoundaries = 7;

/// One row of boundaries, or rows that fit in shared memory.
bool fits_tree(const SearchProblem& problem);
void search_by_tree(const SearchProblem& problem, const Context& context);
/// The same with a tiny top, to test at small sizes what large ones do.
void search_by_deep_tree(const SearchProblem& problem, const Context& context);
void search_by_bisection(const SearchProblem& problem, const Context& context);

}  // namespace gemcut::cuda
