#include "cuda/normalize/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

constexpr auto kVariants = std::to_array<Variant<LossProblem>>({
    {.name = "blocks", .run = pick_losses},
});

}  // namespace

template <>
Variants<LossProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cuda
