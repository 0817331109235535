#include "cuda/select/variants.h"

#include <algorithm>
#include <array>

namespace gemcut::cuda {
namespace {

bool is_topk(const SelectProblem& problem) {
  return problem.question.kind == Question::Kind::leading;
}

/// A thread that walks along a long row of its own shares no load with its neighbours.
bool suits_middle(const SelectProblem& problem) {
  return problem.keys.is_interleaved() || problem.keys.length * problem.keys.width <= 64;
}

/// A lane has room for 32 elements. Small integers differ only in the bits that a word gives up.
bool suits_leaders(const SelectProblem& problem) {
  return problem.keys.length >= 16 && (problem.codec.is_float() || problem.keys.width == 2);
}

/// Shorter rows leave most of a warp idle, and the longer the row, the more a network costs.
bool suits_extraction(const SelectProblem& problem) {
  const std::int64_t length = problem.keys.length;
  return length > 64 && problem.question.answers <= std::min<std::int64_t>(3 + length / 80, 12);
}

/// A warp takes a row, so there must be rows enough to fill the GPU.
bool suits_threshold(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  const std::int64_t least_length = problem.question.answers <= 3 ? 256 : 128;
  return keys.length > least_length && keys.count >= (keys.length <= 16'384 ? 2048 : 4096);
}

/// A warp orders the bin of each rank, which in a short row is most of the work. Integers
/// often tie so much that it would be sorted after all.
bool suits_binning(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  const bool ties_little = problem.codec.is_float() && (keys.width == 4 || keys.length <= 8192);
  return ties_little && keys.length > 256 * (problem.question.answers + 1);
}

/// A bracket pays once it leaves only a small part of a long enough row to sort.
bool suits_network(const SelectProblem& problem) {
  const std::int64_t length = problem.keys.length;
  const std::int64_t answers = problem.question.answers;
  const bool is_small = length <= 4096 && length * problem.keys.count <= 1 << 19;
  if (length <= 1024 || is_small || (problem.keys.is_interleaved() && length <= 5000)) return true;
  return is_topk(problem) ? 4 * answers > length : 1500 * answers > length || answers > 4;
}

/// Except in a top-k, each answer costs a pass, and a sort costs as much as ten passes.
bool suits_bracket(const SelectProblem& problem) {
  const std::int64_t answers = problem.question.answers;
  return is_topk(problem) ? 5 * answers <= 3 * problem.keys.length : answers <= 8;
}

/// With more tasks than that, or shorter rows, one block does all of a bracket's work in one
/// launch.
bool suits_radix_select(const SelectProblem& problem) {
  const Rows& keys = problem.keys;
  const std::int64_t answers = problem.question.answers;
  return answers <= 12 && keys.length > (keys.count * answers < 256 ? 1 << 15 : 1 << 17);
}

bool may_repay_brackets(const SelectProblem& problem) {
  return problem.keys.length > 256 && (is_topk(problem) || problem.question.answers <= 32);
}

constexpr auto kVariants = std::to_array<Variant<SelectProblem>>({
    {.name = "middle", .supports = fits_middle, .suits = suits_middle, .run = select_middle},
    {.name = "leaders", .supports = fits_leaders, .suits = suits_leaders, .run = select_leaders},
    {.name = "threshold",
     .supports = fits_threshold,
     .suits = suits_threshold,
     .run = select_by_threshold},
    {.name = "extraction",
     .supports = fits_extraction,
     .suits = suits_extraction,
     .run = select_by_extraction},
    {.name = "binning", .supports = fits_binning, .suits = suits_binning, .run = select_by_binning},
    {.name = "network",
     .supports = fits_select_network,
     .suits = suits_network,
     .run = select_by_network},
    {.name = "tournament",
     .supports = fits_tournament,
     .suits = suits_tournament,
     .run = select_by_tournament},
    {.name = "radix-select",
     .supports = fits_radix_select,
     .suits = suits_radix_select,
     .run = select_by_radix,
     .competes = may_repay_brackets},
    {.name = "bracket",
     .supports = fits_bracket,
     .suits = suits_bracket,
     .run = select_by_bracket,
     .competes = may_repay_brackets},
    {.name = "sort", .run = select_by_sorting},
    {.name = "tight-radix-select",
     .supports = fits_radix_select,
     .suits = never,
     .run = select_by_tight_radix,
     .competes = never},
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

}  // namespace gemcut::cuda
