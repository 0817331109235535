#include "cpu/sample/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

constexpr auto kVariants = std::to_array<Variant<SampleProblem>>({
    {.name = "histogram", .run = sample_by_histogram},
});

}  // namespace

template <>
Variants<SampleProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
