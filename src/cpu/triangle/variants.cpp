#include "cpu/triangle/variants.h"

#include <array>

namespace gemcut::cpu {
namespace {

bool fits_transposing(const TriangleProblem& problem) { return problem.input != nullptr; }

/// The cache lines that a short line gathers from are still there for the next.
bool suits_transposing(const TriangleProblem& problem) {
  const int closest = problem.closest_input_axis();
  return closest != 0 && problem.line_length() > 32 && problem.axes[closest].size >= 8;
}

constexpr auto kVariants = std::to_array<Variant<TriangleProblem>>({
    {"transposing", fits_transposing, suits_transposing, keep_by_transposing},
    {"lines", always, always, keep_by_lines},
});

}  // namespace

Variants<TriangleProblem> triangle_variants() { return kVariants; }

}  // namespace gemcut::cpu
