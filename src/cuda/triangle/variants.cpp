#include "cuda/triangle/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

using enum TileSize;

bool fits_transposing(const TriangleProblem& problem) { return problem.input != nullptr; }

/// Smaller matrices would leave most of a tile empty, and the L1 cache transposes them well.
bool suits_transposing(const TriangleProblem& problem) {
  const int closest = problem.closest_input_axis();
  return closest != 0 && problem.line_length() >= 24 && problem.axes[closest].size >= 8;
}

/// In place, short lines leave no pack whole, and single stores are better made side by side; but
/// of very many such lines, most are zeroed whole.
bool suits_packs(const TriangleProblem& problem) {
  return problem.input != nullptr || problem.line_length() * problem.width >= 16 ||
         problem.axes[1].size > 16 * problem.line_length();
}

bool is_transposed(const TriangleProblem& problem) { return problem.closest_input_axis() != 0; }

constexpr auto kVariants = std::to_array<Variant<TriangleProblem>>({
    {"transposing", fits_transposing, suits_transposing, keep_by_transposing, is_transposed},
    {"packs", fits_packs, suits_packs, tiled<keep_by_packs>},
    {"elements", always, always, keep_by_elements},
    {"packs-small", fits_packs, never, tiled<keep_by_packs, small>},
});

}  // namespace

Variants<TriangleProblem> triangle_variants() { return kVariants; }

}  // namespace gemcut::cuda
