#include "cuda/pointwise/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

template <bool Tiles, std::int64_t Limit = INT64_MAX>
void map(const MapProblem& problem, const Context& context) {
  map_in_groups(problem, context, Tiles, Limit);
}

/// Tiles may take three launches, and the L2 cache joins a smaller input's loads nearly as well.
bool suits_tiles(const MapProblem& problem) {
  return problem.loop.count >= 1 << 22 &&
         crosswise_axis(problem.loop, MapProblem::kFirst) +
                 crosswise_axis(problem.loop, MapProblem::kSecond) >
             0;
}

constexpr auto kVariants = std::to_array<Variant<MapProblem>>({
    {.name = "tiles", .suits = suits_tiles, .run = map<true>},
    {.name = "groups", .run = map<false>},
    // It lets small tests reach the code that cuts huge arrays into parts.
    {.name = "groups-cut", .suits = never, .run = map<false, 9000>},
});

}  // namespace

template <>
Variants<MapProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cuda
