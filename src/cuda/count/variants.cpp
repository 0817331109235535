#include "cuda/count/variants.h"

#include "cuda/skeletons/reduce_variants.h"

namespace gemcut::cuda {

template <>
Variants<SumProblem> variants() {
  return kPlainReductionVariants<SumProblem, add_up>;
}

template <>
Variants<ShortSumProblem> variants() {
  static constexpr auto kVariants = std::to_array<Variant<ShortSumProblem>>({
      {.name = "tiles", .run = add_short_rows},
  });
  return kVariants;
}

template <>
Variants<BinProblem> variants() {
  static constexpr auto kVariants = std::to_array<Variant<BinProblem>>({
      {.name = "caches", .run = count_in_caches},
  });
  return kVariants;
}

}  // namespace gemcut::cuda
