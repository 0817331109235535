#include "cuda/layout/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

constexpr auto kRemapVariants = std::to_array<Variant<RemapProblem>>({
    {.name = "lines", .run = remap_lines},
    {.name = "wide-lines", .suits = never, .run = remap_wide_lines},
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
