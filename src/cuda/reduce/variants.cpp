#include "cuda/reduce/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

using enum RowwiseProblem::Operand;

bool may_vary(const RowwiseProblem& problem) { return !problem.is_invariant; }

bool has_interleaved_rows(const RowwiseProblem& problem) {
  const auto& run = problem.rows.axes[0];
  return run.size >= 8 && run.step[kInput] == 1 && problem.elements.axes[0].step[kInput] != 1;
}

bool can_stream(const RowwiseProblem& problem) {
  const Fold fold = problem.recipe.fold;
  const auto is_own = [&](const void* data, DType dtype) {
    return data == nullptr || dtype == problem.dtype;
  };
  std::int64_t reach = problem.elements.count;
  for (const auto operand : {kInput, kOutput, kAffine})
    reach = std::max(reach, problem.elements.reach(operand).extent());
  return may_vary(problem) && (fold == Fold::sum || fold == Fold::squares || has_center(fold)) &&
         problem.dtype != DType::float64 && problem.result_dtype != DType::float64 &&
         is_own(problem.output, problem.output_dtype) &&
         is_own(problem.weight, problem.affine_dtype) &&
         is_own(problem.bias, problem.affine_dtype) && problem.elements.rank <= 2 &&
         reach < 1 << 30;
}

bool has_short_rows(const RowwiseProblem& problem) {
  return can_stream(problem) && problem.output == nullptr &&
         problem.result_dtype == problem.dtype && problem.rows.rank == 1 &&
         problem.elements.rank == 1 && problem.elements.axes[0].step[kInput] == 1 &&
         problem.elements.count <= kLongestShortRow;
}

bool has_strands(const RowwiseProblem& problem) {
  return can_stream(problem) && problem.elements.rank == 1;
}

/// Whether each pack of the input has aligned packs in the other operands.
bool has_packs(const RowwiseProblem& problem) {
  const auto& line = problem.elements.axes[0];
  if (!can_stream(problem) || line.step[kInput] != 1 ||
      (problem.output != nullptr && line.step[kOutput] != 1) ||
      (line.step[kAffine] != 0 && line.step[kAffine] != 1))
    return false;
  const bool has_lines = problem.elements.rank > 1;
  const auto bits_of = [](const void* data) { return reinterpret_cast<std::intptr_t>(data); };
  const auto keeps_pace = [&](RowwiseProblem::Operand operand, const void* data) {
    if (data == nullptr || line.step[operand] == 0) return true;
    std::int64_t lead = problem.elements.axes[problem.elements.rank - 1].step[operand] * has_lines;
    for (const auto& axis : std::span(problem.rows.axes, problem.rows.rank))
      lead |= axis.step[operand] - axis.step[kInput];
    return (lead * size_of(problem.dtype) | (bits_of(data) - bits_of(problem.input))) % 16 == 0;
  };
  // Only a row of one line can have elements outside its packs.
  if (has_lines) {
    std::int64_t steps = line.size | problem.elements.axes[1].step[kInput];
    for (const auto& axis : std::span(problem.rows.axes, problem.rows.rank))
      steps |= axis.step[kInput];
    if ((steps * size_of(problem.dtype) | bits_of(problem.input)) % 16 != 0) return false;
  }
  return keeps_pace(kOutput, problem.output) && keeps_pace(kAffine, problem.weight) &&
         keeps_pace(kAffine, problem.bias);
}

/// Such a row is mostly outside its packs, and its neighbours share its sectors.
bool has_ragged_short_rows(const RowwiseProblem& problem) {
  const std::int64_t bytes = problem.elements.count * size_of(problem.dtype);
  return bytes % 16 != 0 && bytes < (problem.output != nullptr ? 32 : 64);
}

template <auto Run, bool WalksAcross, Cuts How = Cuts::as_needed>
void walk(const RowwiseProblem& problem, const Context& context) {
  Run(problem, WalksAcross, How, context);
}

/// The "cut" variants let small tests reach the code that cuts long rows into pieces.
constexpr auto kVariants = std::to_array<Variant<RowwiseProblem>>({
    {.name = "short", .supports = has_short_rows, .run = fold_short_rows},
    {.name = "strands",
     .supports = has_strands,
     .suits =
         [](const auto& problem) {
           return has_interleaved_rows(problem) || has_ragged_short_rows(problem);
         },
     .run = walk<stream_rows, true>},
    {.name = "packs", .supports = has_packs, .run = walk<stream_rows, false>},
    {.name = "across",
     .supports = may_vary,
     .suits = has_interleaved_rows,
     .run = walk<walk_rows, true>},
    {.name = "along", .run = walk<walk_rows, false>},
    {.name = "across-cut",
     .supports = may_vary,
     .suits = never,
     .run = walk<walk_rows, true, Cuts::launches>},
    {.name = "along-cut",
     .supports = may_vary,
     .suits = never,
     .run = walk<walk_rows, false, Cuts::launches>},
    {.name = "strands-cut",
     .supports = has_strands,
     .suits = never,
     .run = walk<stream_rows, true, Cuts::launches>},
    {.name = "packs-cut",
     .supports = has_packs,
     .suits = never,
     .run = walk<stream_rows, false, Cuts::launches>},
    {.name = "packs-held-cut",
     .supports = has_packs,
     .suits = never,
     .run = walk<stream_rows, false, Cuts::clusters>},
});

}  // namespace

template <>
Variants<RowwiseProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cuda
