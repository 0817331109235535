#include "cuda/sample/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

constexpr auto kVariants = std::to_array<Variant<SampleProblem>>({
    {.name = "cluster",
     .supports = fits_sample_cluster,
     .suits = suits_sample_cluster,
     .run = sample_by_cluster},
    {.name = "block", .run = sample_by_block},
});

}  // namespace

template <>
Variants<SampleProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cuda
