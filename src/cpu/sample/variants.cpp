#include "cpu/sample/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

constexpr auto kVariants = std::to_array<Variant<SampleProblem>>({
    {"histogram", always, always, sample_by_histogram},
});

}  // namespace

Variants<SampleProblem> sample_variants() { return kVariants; }

}  // namespace gemcut::cpu
