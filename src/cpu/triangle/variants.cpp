#include "cpu/triangle/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

using enum TileSize;

bool fits_transposing(const TriangleProblem& problem) { return problem.input != nullptr; }

/// The cache lines that a short line gathers from are still there for the next. Far fewer are if
/// they lie a large power of two apart, and so fall in the same sets.
bool suits_transposing(const TriangleProblem& problem) {
  const int closest = problem.closest_input_axis();
  const bool shares_sets = problem.axes[0].step.input * problem.width % 128 == 0;
  return closest != 0 && problem.line_length() > (shares_sets ? 32 : 1024) &&
         problem.axes[closest].size >= 8;
}

bool suits_small_transposing(const TriangleProblem& problem) {
  return problem.width == 2 && suits_transposing(problem);
}

bool is_transposed(const TriangleProblem& problem) { return problem.closest_input_axis() != 0; }

constexpr auto kVariants = std::to_array<Variant<TriangleProblem>>({
    {"transposing-small", fits_transposing, suits_small_transposing,
     tiled<keep_by_transposing, small>, is_transposed},
    {"transposing", fits_transposing, suits_transposing, tiled<keep_by_transposing>, is_transposed},
    {"lines", always, always, tiled<keep_by_lines>},
    {"lines-small", always, never, tiled<keep_by_lines, small>},
    {"lines-large", always, never, tiled<keep_by_lines, large>},
});

}  // namespace

Variants<TriangleProblem> triangle_variants() { return kVariants; }

}  // namespace gemcut::cpu
