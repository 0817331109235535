// Many short rows. The sort family's network orders them a row to a lane, and only answers leave.

#include "cpu/select/lane_answers.h"
#include "cpu/select/variants.h"
#include "cpu/sort/lanes.h"

namespace gemcut::cpu {

bool fits_select_network(const SelectProblem& problem) {
  return problem.keys.length <= kMaxLaneLength;
}

void select_by_network(const SelectProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    order_in_lanes<Bits>(
        problem.keys, problem.codec, context,
        [&](const auto& tile, const Bits* elements, const Word* words, WordLayout layout) {
          const LaneAnswers<Bits, kNetworkLanes> answers{
              problem, {tile.first_row(), tile.first_row() + tile.rows()}, elements, words, layout};
          if (problem.question.heeds_nan() && answers.ends_in_nan())
            return answers.write_each_row();
          answers.write_alike();
        });
  });
}

}  // namespace gemcut::cpu
