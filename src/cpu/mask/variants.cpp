#include "cpu/mask/variants.h"

#include <array>

#include "cpu/skeletons/reduce_variants.h"

namespace gemcut::cpu {
namespace {

constexpr auto kMarkVariants = std::to_array<Variant<MarkProblem>>({
    {.name = "words", .run = mark_trues},
});

constexpr auto kCoordinatesVariants = std::to_array<Variant<CoordinatesProblem>>({
    {.name = "lists", .run = write_coordinates},
});

/// Vectors read every element, which pays only if enough are true. They also need some room at the
/// end.
bool suits_vectors(const PackProblem& problem) {
  return problem.marks.size >= 256 &&
         2 * problem.room * (64 / problem.item_bytes) >= problem.marks.size;
}

constexpr auto kPackVariants = std::to_array<Variant<PackProblem>>({
    {.name = "vectors", .supports = fits_vectors, .suits = suits_vectors, .run = pack_by_vectors},
    {.name = "lists", .run = pack_by_lists},
});

constexpr auto kBlendVariants = std::to_array<Variant<BlendProblem>>({
    {.name = "lines", .run = blend_lines},
});

constexpr auto kMembersVariants = std::to_array<Variant<MembersProblem>>({
    {.name = "bitmap", .supports = fits_bitmap, .run = find_in_bitmap},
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

}  // namespace gemcut::cpu
