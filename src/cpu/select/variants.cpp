#include "cpu/select/variants.h"

#include <array>

#include "cpu/sort/variants.h"

namespace gemcut::cpu {
namespace {

/// Longer rows have too many pairs.
bool suits_pairs(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return keys.count >= 8 &&
         (keys.length <= (keys.width == 8 ? 10 : 16) || has_few_leaders(problem.question));
}

/// Ranking the elements that pass the threshold takes time in proportion to k squared.
bool suits_threshold(const SelectProblem& problem) {
  const std::int64_t k = problem.question.answers;
  return 8 * k <= problem.keys.length || (problem.keys.count < 8 && k <= 4);
}

/// Whether a few rows are the same at their ends and where the answers end, as constant rows are.
bool look_constant(const SelectProblem& problem) {
  constexpr std::int64_t kProbes = 4;
  const Rows& keys = problem.keys;
  if (keys.count < 8 || problem.question.answers <= kMaxLaneLeaders) return false;
  return with_width(keys.width, [&]<class Bits>(Bits) {
    for (std::int64_t probe = 0; probe < kProbes; ++probe) {
      const Bits* const row = keys.elements<Bits>() + keys.offset(keys.count / kProbes * probe);
      if (row[0] != row[problem.question.answers - 1] || row[0] != row[keys.length - 1])
        return false;
    }
    return true;
  });
}

/// A bracket finds a single rank more quickly. Integers often have so many ties that binning would
/// sort the whole row.
bool suits_binning(const SelectProblem& problem) {
  const std::int64_t answers = problem.question.answers;
  return problem.codec.is_float() && !problem.question.wants_one_window() && answers > 1 &&
         problem.keys.length >= 400 * answers;
}

/// A tournament has three sorts that grow with k, where a bracket has one.
bool suits_tournament(const SelectProblem& problem) {
  const std::int64_t k = problem.question.answers;
  return k <= 512 || (k <= 2048 && problem.keys.length >= 200 * k);
}

/// Making the network for a longer row costs as much as sorting some ten of them.
bool suits_network(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  return keys.length <= 128 ? keys.count >= 8 : keys.count >= 16 && keys.is_interleaved();
}

/// Except in a top-k, each answer costs a pass and a small sort. The longer the row, the less that
/// sort matters.
bool suits_bracket(const SelectProblem& problem) {
  const std::int64_t length = problem.keys.length;
  const std::int64_t answers = problem.question.answers;
  if (length <= 512) return false;
  if (problem.question.kind == Question::Kind::leading) {
    return length < 1024 ? 8 * answers <= length : 5 * answers <= 3 * length;
  }
  if (problem.question.wants_one_window()) return true;
  if (length <= 16'384) return answers <= length / 2048 + 1 && answers <= 4;
  return answers <= 10;
}

bool may_repay_brackets(const SelectProblem& problem) {
  return problem.keys.length > 64 &&
         (problem.question.kind == Question::Kind::leading || problem.question.answers <= 32);
}

constexpr auto kVariants = std::to_array<Variant<SelectProblem>>({
    {.name = "lone",
     .supports =
         [](const auto& problem) {
           return problem.keys.length == 1 && problem.question.kind != Question::Kind::quantile;
         },
     .run =
         [](const auto& problem, const auto& context) {
           copy_lone_elements(SortProblem::of_lone_elements(problem), context);
         },
     .competes = never},
    {.name = "first-nan",
     .supports = fits_first_nan,
     .suits = suits_first_nan,
     .run = select_first_nans,
     .competes = never,
     .looks_at_data = true},
    {.name = "constant",
     .supports = fits_threshold,
     .suits = look_constant,
     .run = select_by_threshold,
     .competes = never,
     .looks_at_data = true},
    {.name = "pairs", .supports = fits_pairs, .suits = suits_pairs, .run = select_by_pairs},
    {.name = "threshold",
     .supports = fits_threshold,
     .suits = suits_threshold,
     .run = select_by_threshold},
    {.name = "network",
     .supports = fits_select_network,
     .suits = suits_network,
     .run = select_by_network},
    {.name = "binning", .supports = fits_binning, .suits = suits_binning, .run = select_by_binning},
    {.name = "tournament",
     .supports = fits_tournament,
     .suits = suits_tournament,
     .run = select_by_tournament},
    {.name = "bracket",
     .supports = fits_bracket,
     .suits = suits_bracket,
     .run = select_by_bracket,
     .competes = may_repay_brackets},
    {.name = "sort", .run = tiled<select_by_sorting>},
    {.name = "sort-small", .suits = never, .run = tiled<select_by_sorting, TileSize::small>},
    {.name = "tight-bracket",
     .supports = fits_bracket,
     .suits = never,
     .run = select_by_tight_bracket,
     .competes = never},
});

}  // namespace

template <>
Variants<SelectProblem> variants() {
  return kVariants;
}

bool select_marking_ties(const SelectProblem& problem, const Context& context) {
  const auto& variant = kVariants[choose_variant(variants<SelectProblem>(), problem, context)];
  const bool has_few_answers = problem.question.answers <= kMaxLaneLeaders;
  const bool sees_ties =
      variant.run == select_by_threshold || (variant.run == select_by_pairs && has_few_answers);
  if (!sees_ties) return false;
  variant.run(problem, context);
  detail::last_variant() = variant.name;
  return true;
}

}  // namespace gemcut::cpu
