#include "cuda/scan/variants.h"

#include <array>

namespace gemcut::cuda {
namespace {

bool has_integers(const RunningProblem& problem) { return !is_float(problem.dtype); }

template <int LeastPieces>
void scan(const RunningProblem& problem, const Context& context) {
  scan_integers(problem, LeastPieces, context);
}

constexpr auto kVariants = std::to_array<Variant<RunningProblem>>({
    {.name = "teams", .supports = has_integers, .run = scan<1>},
    // It lets small tests reach the code that cuts a few long rows into pieces.
    {.name = "teams-cut", .supports = has_integers, .suits = never, .run = scan<3>},
    {.name = "trees",
     .supports = [](const auto& problem) { return problem.tree_block > 0; },
     .run = scan_in_trees},
    {.name = "chains",
     .supports =
         [](const auto& problem) { return !has_integers(problem) && problem.tree_block == 0; },
     .run = scan_in_order},
});

}  // namespace

template <>
Variants<RunningProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cuda
