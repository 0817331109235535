#include "cuda/mask/variants.h"

#include <array>

#include "cuda/skeletons/reduce_variants.h"

namespace gemcut::cuda {
namespace {

/// The "wide" variants let small tests reach the 64-bit offsets of huge arrays.
template <auto Run, bool IsWide, class Problem>
void with_offsets(const Problem& problem, const Context& context) {
  Run(problem, context, IsWide);
}

constexpr auto kMarkVariants = std::to_array<Variant<MarkProblem>>({
    {.name = "words", .run = mark_trues},
});

constexpr auto kCoordinatesVariants = std::to_array<Variant<CoordinatesProblem>>({
    {.name = "lists", .run = with_offsets<write_coordinates, false>},
    {.name = "wide-lists", .suits = never, .run = with_offsets<write_coordinates, true>},
});

constexpr auto kPackVariants = std::to_array<Variant<PackProblem>>({
    {.name = "lists", .run = with_offsets<pack_by_lists, false>},
    {.name = "wide-lists", .suits = never, .run = with_offsets<pack_by_lists, true>},
});

constexpr auto kBlendVariants = std::to_array<Variant<BlendProblem>>({
    {.name = "units", .run = with_offsets<blend_units, false>},
    {.name = "wide-units", .suits = never, .run = with_offsets<blend_units, true>},
});

/// A table takes three launches, and then about as long as a few comparisons.
bool suits_comparing(const MembersProblem& problem) {
  const std::int64_t members = problem.member_count;
  return members <= 12 || (members <= 256 && members * problem.count <= 1 << 24);
}

constexpr auto kMembersVariants = std::to_array<Variant<MembersProblem>>({
    {.name = "comparing", .suits = suits_comparing, .run = find_by_comparing},
    {.name = "hashing", .run = find_in_table},
});

}  // namespace

template <>
Variants<MarkProblem> variants() {
  return kMarkVariants;
}

template <>
Variants<CoordinatesProblem> variants() {
  return kCoordinatesVariants;
}

template <>
Variants<PackProblem> variants() {
  return kPackVariants;
}

template <>
Variants<BlendProblem> variants() {
  return kBlendVariants;
}

template <>
Variants<AnyProblem> variants() {
  return kPlainReductionVariants<AnyProblem, find_truths>;
}

template <>
Variants<MembersProblem> variants() {
  return kMembersVariants;
}

}  // namespace gemcut::cuda
