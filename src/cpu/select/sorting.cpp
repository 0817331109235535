// Where much of a row is wanted: finds its whole order, and reads the answers off.

#include "cpu/select/row_tools.h"

namespace gemcut::cpu {

void select_by_sorting(const SelectProblem& problem, const Context& context, TileSize tile_size) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    for_each_row<Bits>(
        problem, context, scaled(kSortGrain, tile_size),
        [&](std::span<const Bits> row, const Answers<Bits>& answers, const Workers& team) {
          const Order order(row, problem.codec, team, context, tile_size);
          const auto at = [&](std::int64_t rank) {
            return Found<Bits>{.element = row[order[rank]], .position = order[rank]};
          };
          if (problem.question.kind == Question::Kind::leading) {
            write_leading(answers, problem.question.answers, team, at);
          } else {
            answers.write_from_order(at, 0, 1);
          }
        });
  });
}

}  // namespace gemcut::cpu
