#include "cpu/triangle/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

using enum TileSize;
using enum TriangleProblem::Operand;

bool fits_transposing(const TriangleProblem& problem) { return problem.input != nullptr; }

/// The cache lines that a short line gathers from are still there for the next. Far fewer are if
/// they lie a large power of two apart, and so fall in the same sets.
bool suits_transposing(const TriangleProblem& problem) {
  const int closest = problem.closest_input_axis();
  const std::int64_t step_bytes = std::abs(problem.line.step[kInput]) * problem.width;
  const std::int64_t cache_lines = problem.line.size * std::min<std::int64_t>(step_bytes, 64) / 64;
  return closest >= 0 && cache_lines > (step_bytes % 128 == 0 ? 32 : 1024) &&
         problem.lines.axes[closest].size >= 8;
}

bool suits_small_transposing(const TriangleProblem& problem) {
  return problem.width == 2 && suits_transposing(problem);
}

bool is_transposed(const TriangleProblem& problem) { return problem.is_transposed(); }

constexpr auto kVariants = std::to_array<Variant<TriangleProblem>>({
    {.name = "transposing-small",
     .supports = fits_transposing,
     .suits = suits_small_transposing,
     .run = tiled<keep_by_transposing, small>,
     .competes = is_transposed},
    {.name = "transposing",
     .supports = fits_transposing,
     .suits = suits_transposing,
     .run = tiled<keep_by_transposing>,
     .competes = is_transposed},
    {.name = "lines", .run = tiled<keep_by_lines>},
    {.name = "lines-small", .suits = never, .run = tiled<keep_by_lines, small>},
});

}  // namespace

template <>
Variants<TriangleProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
