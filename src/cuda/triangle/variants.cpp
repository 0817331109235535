#include "cuda/triangle/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

bool fits_transposing(const TriangleProblem& problem) { return problem.input != nullptr; }

/// Smaller matrices would leave most of a tile empty, and the L1 cache transposes them well.
bool suits_transposing(const TriangleProblem& problem) {
  const int closest = problem.closest_input_axis();
  return closest != 0 && problem.line_length() >= 24 && problem.axes[closest].size >= 8;
}

/// In place, short lines leave no pack whole, and single stores are better made side by side.
bool suits_packs(const TriangleProblem& problem) {
  return problem.input != nullptr || problem.line_length() * problem.width >= 16;
}

constexpr auto kVariants = std::to_array<Variant<TriangleProblem>>({
    {"transposing", fits_transposing, suits_transposing, keep_by_transposing},
    {"packs", fits_packs, suits_packs, keep_by_packs},
    {"elements", always, always, keep_by_elements},
});

}  // namespace

Variants<TriangleProblem> triangle_variants() { return kVariants; }

}  // namespace gemcut::cuda
