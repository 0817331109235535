#include "cpu/select/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

/// Longer rows have too many pairs.
bool suits_pairs(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return keys.count >= 8 &&
         (keys.length <= (keys.width == 8 ? 10 : 16) || has_few_leaders(problem.question));
}

/// Ranking what passes costs the square of k.
bool suits_sieve(const SelectProblem& problem) {
  const std::int64_t k = problem.question.answers;
  return 8 * k <= problem.keys.length || (problem.keys.count < 8 && k <= 4);
}

/// One rank is found sooner by a bracket, and integers often tie so much that all is sorted.
bool suits_binning(const SelectProblem& problem) {
  const std::int64_t answers = problem.question.answers;
  return problem.codec.is_float() && answers > 1 && problem.keys.length >= 400 * answers;
}

/// Its three sorts grow with k, and a bracket has one.
bool suits_tournament(const SelectProblem& problem) {
  const std::int64_t k = problem.question.answers;
  return k <= 512 || (k <= 2048 && problem.keys.length >= 200 * k);
}

bool suits_network(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return keys.count >= 8 && (keys.length <= 128 || keys.is_interleaved());
}

/// Each answer but a top-k's costs a pass and a small sort, and the longer the row, the smaller.
bool suits_bracket(const SelectProblem& problem) {
  const std::int64_t length = problem.keys.length;
  const std::int64_t answers = problem.question.answers;
  if (length <= 512) return false;
  if (problem.question.kind == Question::Kind::leading) {
    return length < 1024 ? 8 * answers <= length : 5 * answers <= 3 * length;
  }
  if (length <= 16'384) return answers <= length / 2048 + 1 && answers <= 4;
  return answers <= 10;
}

bool may_repay_brackets(const SelectProblem& problem) {
  return problem.keys.length > 64 &&
         (problem.question.kind == Question::Kind::leading || problem.question.answers <= 32);
}

constexpr auto kVariants = std::to_array<Variant<SelectProblem>>({
    {"pairs", fits_pairs, suits_pairs, select_by_pairs},
    {"sieve", fits_sieve, suits_sieve, select_by_sieve},
    {"network", fits_select_network, suits_network, select_by_network},
    {"binning", fits_binning, suits_binning, select_by_binning},
    {"tournament", fits_tournament, suits_tournament, select_by_tournament},
    {"bracket", fits_bracket, suits_bracket, select_by_bracket, may_repay_brackets},
    {"sort", always, always, tiled<select_by_sorting>},
    {"sort-small", always, never, tiled<select_by_sorting, TileSize::small>},
    {"tight-bracket", fits_bracket, never, select_by_tight_bracket, never},
});

}  // namespace

Variants<SelectProblem> select_variants() { return kVariants; }

}  // namespace gemcut::cpu
