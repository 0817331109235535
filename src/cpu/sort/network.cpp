// Many short rows, a row to a lane.

#include "cpu/sort/lanes.h"
#include "cpu/sort/variants.h"

namespace gemcut::cpu {

bool fits_network(const SortProblem& problem) { return problem.keys.length <= kMaxLaneLength; }

void sort_by_network(const SortProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    order_in_lanes<Bits>(problem.keys, problem.codec, context,
                         [&](const auto& tile, const Bits* elements, const Word* words,
                             WordLayout layout) { tile.store(problem, elements, words, layout); });
  });
}

}  // namespace gemcut::cpu
