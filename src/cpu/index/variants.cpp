#include "cpu/index/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

bool has_one_stride(const GatherProblem& problem) {
  return problem.lookup_count == 1 && problem.unraveling == nullptr;
}

bool has_wide_items(const GatherProblem& problem) { return problem.item_bytes >= 256; }

/// Whole items would leave threads idle.
bool suits_parts(const GatherProblem& problem) {
  return problem.item_bytes >= 256 << 10 && problem.loop.count < 64;
}

constexpr auto kGatherVariants = std::to_array<Variant<GatherProblem>>({
    {.name = "parts",
     .supports = has_wide_items,
     .suits = suits_parts,
     .run = gather_by_parts,
     .competes = suits_parts},
    {.name = "direct", .supports = has_one_stride, .run = gather_directly},
    {.name = "offsets", .run = gather_by_offsets},
});

constexpr auto kCountsVariants = std::to_array<Variant<CountsProblem>>({
    {.name = "tiles", .run = sum_counts},
});

constexpr auto kRepeatVariants = std::to_array<Variant<RepeatProblem>>({
    {.name = "splats", .run = repeat_by_splats},
});

}  // namespace

template <>
Variants<GatherProblem> variants() {
  return kGatherVariants;
}

template <>
Variants<CountsProblem> variants() {
  return kCountsVariants;
}

template <>
Variants<RepeatProblem> variants() {
  return kRepeatVariants;
}

}  // namespace gemcut::cpu
