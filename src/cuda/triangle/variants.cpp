#include "cuda/triangle/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

using enum TileSize;

bool fits_transposing(const TriangleProblem& problem) { return problem.input != nullptr; }

/// Smaller matrices would leave most of a tile empty, and the L1 cache transposes them well.
bool suits_transposing(const TriangleProblem& problem) {
  const int closest = problem.closest_input_axis();
  return closest >= 0 && problem.line.size >= 24 && problem.lines.axes[closest].size >= 8;
}

/// In place, short lines leave no pack whole, so single stores by neighbouring threads are quicker.
/// But with very many such lines, most are zeroed whole.
bool suits_packs(const TriangleProblem& problem) {
  return problem.input != nullptr || problem.line.size * problem.width >= 16 ||
         problem.lines.axes[0].size > 16 * problem.line.size;
}

bool is_transposed(const TriangleProblem& problem) { return problem.is_transposed(); }

constexpr auto kVariants = std::to_array<Variant<TriangleProblem>>({
    {.name = "transposing",
     .supports = fits_transposing,
     .suits = suits_transposing,
     .run = keep_by_transposing,
     .competes = is_transposed},
    {.name = "packs", .supports = fits_packs, .suits = suits_packs, .run = tiled<keep_by_packs>},
    {.name = "elements", .run = keep_by_elements},
    {.name = "packs-small",
     .supports = fits_packs,
     .suits = never,
     .run = tiled<keep_by_packs, small>},
});

}  // namespace

template <>
Variants<TriangleProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cuda
