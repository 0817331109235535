#include "cuda/layout/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

template <bool TakesPlanes, bool IsWide = false>
void remap(const RemapProblem& problem, const Context& context) {
  remap_units(problem, context, TakesPlanes, IsWide);
}

/// An item's units need an axis of their own.
bool has_planes(const RemapProblem& problem) {
  return problem.plane_axis() > 0 && problem.loop.rank < kMaxRank;
}

/// A line repays finding it if it is long, and its units are wide. Lines also serve an input better
/// whose own lines run another way.
bool suits_planes(const RemapProblem& problem) {
  const auto& line = problem.loop.axes[0];
  const std::int64_t length = line.size * problem.item_bytes / problem.width;
  const std::int64_t planes = problem.loop.axes[problem.plane_axis()].size;
  if (length < 64) return planes >= 4;
  const std::int64_t input_step = line.step[RemapProblem::kInput] +
                                  line.step[RemapProblem::kCoordinates] * problem.rules[0].stride;
  const bool is_dense = std::abs(input_step) <= 4 * problem.item_bytes;
  return is_dense && planes >= 8 && (length <= 320 || problem.width <= 2);
}

/// The "wide" variants let small tests reach the 64-bit offsets of huge arrays.
constexpr auto kRemapVariants = std::to_array<Variant<RemapProblem>>({
    {.name = "planes", .supports = has_planes, .suits = suits_planes, .run = remap<true>},
    {.name = "lines", .run = remap<false>},
    {.name = "wide-planes", .supports = has_planes, .suits = never, .run = remap<true, true>},
    {.name = "wide-lines", .suits = never, .run = remap<false, true>},
});

constexpr auto kJoinVariants = std::to_array<Variant<JoinProblem>>({
    {.name = "rows", .run = join_rows},
});

constexpr auto kPoolVariants = std::to_array<Variant<PoolProblem>>({
    {.name = "windows", .run = pool_windows},
});

}  // namespace

template <>
Variants<RemapProblem> variants() {
  return kRemapVariants;
}

template <>
Variants<JoinProblem> variants() {
  return kJoinVariants;
}

template <>
Variants<PoolProblem> variants() {
  return kPoolVariants;
}

}  // namespace gemcut::cuda
