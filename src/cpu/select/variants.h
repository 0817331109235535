#pragma once

#include "core/variant.h"
#include "problems/select.h"

namespace gemcut::cpu {

/// Elements that make a thread worth waking for one pass over them: some 8 us.
inline constexpr std::int64_t kSelectGrain = 32'768;
/// The same for short rows, whose elements cost more.
inline constexpr std::int64_t kShortRowsGrain = 4096;

/// Medians of floats; best if most rows have a NaN.
bool fits_first_nan(const SelectProblem& problem);
bool suits_first_nan(const SelectProblem& problem);
void select_first_nans(const SelectProblem& problem, const Context& context);

/// Many very short rows.
inline constexpr int kMaxPairedLength = 32;
inline constexpr int kMaxLaneLeaders = 4;
inline bool has_few_leaders(const Question& question) {
  return question.kind == Question::Kind::leading && question.answers <= kMaxLaneLeaders;
}
inline bool fits_pairs(const SelectProblem& problem) {
  return problem.keys.length <= kMaxPairedLength;
}
void select_by_pairs(const SelectProblem& problem, const Context& context);

/// A top-k of a few elements, from contiguous rows that fit in the L1 cache.
inline constexpr int kMaxThresholdLength = 2048;
inline constexpr int kMaxThresholdAnswers = 32;
inline bool fits_threshold(const SelectProblem& problem) {
  return problem.question.kind == Question::Kind::leading &&
         problem.question.answers <= kMaxThresholdAnswers &&
         problem.keys.length <= kMaxThresholdLength && problem.keys.step == 1;
}
void select_by_threshold(const SelectProblem& problem, const Context& context);

/// A few ranks of rows that fit in the cache.
bool fits_binning(const SelectProblem& problem);
void select_by_binning(const SelectProblem& problem, const Context& context);

/// Many short rows.
bool fits_select_network(const SelectProblem& problem);
void select_by_network(const SelectProblem& problem, const Context& context);

/// A top-k that wants a small part of each row.
bool fits_tournament(const SelectProblem& problem);
void select_by_tournament(const SelectProblem& problem, const Context& context);

/// Any number of answers, from rows of under 2^32 elements; best for few of them.
bool fits_bracket(const SelectProblem& problem);
void select_by_bracket(const SelectProblem& problem, const Context& context);
/// The same with margins that are too narrow on purpose, to test what chance almost never causes.
void select_by_tight_bracket(const SelectProblem& problem, const Context& context);

/// Any problem; best where much of a row is wanted.
void select_by_sorting(const SelectProblem& problem, const Context& context,
                       TileSize tile_size = TileSize::usual);

}  // namespace gemcut::cpu
