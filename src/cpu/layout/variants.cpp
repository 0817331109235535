#include "cpu/layout/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

/// Either all rules resize, or none.
bool resizes(const RemapProblem& problem) { return problem.rules[0].step != 0; }

constexpr auto kRemapVariants = std::to_array<Variant<RemapProblem>>({
    {.name = "lines", .supports = resizes, .run = resize_lines},
    {.name = "boxes",
     .supports = [](const auto& problem) { return !resizes(problem); },
     .run = remap_boxes},
});

constexpr auto kJoinVariants = std::to_array<Variant<JoinProblem>>({
    {.name = "interleaving", .supports = fits_interleaving, .run = interleave_parts},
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

}  // namespace gemcut::cpu
