#include "cpu/select/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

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
    {"network", fits_select_network, suits_network, select_by_network},
    {"tournament", fits_tournament, always, select_by_tournament},
    {"bracket", fits_bracket, suits_bracket, select_by_bracket, may_repay_brackets},
    {"sort", always, always, tiled<select_by_sorting>},
    {"sort-small", always, never, tiled<select_by_sorting, TileSize::small>},
    {"tight-bracket", fits_bracket, never, select_by_tight_bracket, never},
});

}  // namespace

Variants<SelectProblem> select_variants() { return kVariants; }

}  // namespace gemcut::cpu
