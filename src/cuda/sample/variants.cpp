#include "cuda/sample/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

constexpr auto kVariants = std::to_array<Variant<SampleProblem>>({
    {"cluster", fits_sample_cluster, suits_sample_cluster, sample_by_cluster},
    {"block", always, always, sample_by_block},
});

}  // namespace

Variants<SampleProblem> sample_variants() { return kVariants; }

}  // namespace gemcut::cuda
