#pragma once

#include "core/variant.h"
#include "problems/sets.h"

namespace gemcut::cpu {

/// Elements that make a thread worth waking for a plain pass over them.
inline constexpr std::int64_t kPassGrain = 1 << 15;

/// Consecutive entries.
void unique_by_runs(const UniqueProblem& problem, const Context& context);
/// Single elements in a small range. It sorts those that turn out not to be.
void unique_by_bitmap(const UniqueProblem& problem, const Context& context);
/// Single elements.
void unique_by_sorting(const UniqueProblem& problem, const Context& context);
/// Slices.
void unique_by_words(const UniqueProblem& problem, const Context& context);

/// Many very short rows.
bool fits_pairs(const ModeProblem& problem);
void mode_by_pairs(const ModeProblem& problem, const Context& context);
/// Many short rows.
bool fits_mode_network(const ModeProblem& problem);
void mode_by_network(const ModeProblem& problem, const Context& context);
/// Rows in a small range. It sorts those that turn out not to be.
void mode_by_counting(const ModeProblem& problem, const Context& context);
void mode_by_sorting(const ModeProblem& problem, const Context& context);

/// Enough values to pay for laying the boundaries out anew.
void search_by_tree(const SearchProblem& problem, const Context& context);
void search_by_bisection(const SearchProblem& problem, const Context& context);

}  // namespace gemcut::cpu
