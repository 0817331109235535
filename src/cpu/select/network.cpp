// Many short rows. The sort family's network orders them a row to a lane, and only answers leave.

#include "cpu/select/variants.h"
#include "cpu/sort/lanes.h"

namespace gemcut::cpu {
namespace {

template <class Bits>
void answer_tile(const SelectProblem& problem, const Tile<Bits, kNetworkLanes>& tile,
                 const Bits* elements, const Word* words, WordLayout layout) {
  const Question& question = problem.question;
  const std::int64_t length = problem.keys.length;
  const auto at = [=](int lane, std::int64_t rank) {
    const int position = layout.index_in(words[rank * kNetworkLanes + lane]);
    return Found<Bits>{.element = elements[position * kNetworkLanes + lane], .position = position};
  };
  bool has_nan = false;
  for (int lane = 0; question.heeds_nan() && lane < tile.rows(); ++lane) {
    has_nan |= problem.codec.is_nan(at(lane, length - 1).element);
  }
  if (has_nan || problem.upper_indices) {
    for (int lane = 0; lane < tile.rows(); ++lane) {
      Answers<Bits>(problem, tile.first_row() + lane)
          .write_from_order([&](std::int64_t rank) { return at(lane, rank); }, 0, 1);
    }
    return;
  }

  // All rows have the same targets, which cost more to work out than to fetch.
  const auto fill = [&]<class T>(const Rows& output, T* data, const auto& answer_at) {
    if (!output) return;
    std::array<std::int64_t, kNetworkLanes> offsets;
    const int rows = tile.rows();
    output.offsets(tile.first_row(), rows, offsets.data());
    for (std::int64_t answer = 0; answer < question.answers; ++answer, data += output.step) {
      const Target target = question.target(answer, length, 0);
      for (int lane = 0; lane < rows; ++lane) data[offsets[lane]] = answer_at(lane, target);
    }
  };
  fill(problem.indices, problem.indices.elements<std::int64_t>(),
       [&](int lane, Target target) { return at(lane, target.lower).position; });
  if (question.kind == Question::Kind::quantile) {
    fill(problem.values, problem.values.elements<Bits>(), [&](int lane, Target target) {
      return question.value(at(lane, target.lower).element, at(lane, target.upper).element,
                            target.weight);
    });
  } else {
    fill(problem.values, problem.values.elements<Bits>(),
         [&](int lane, Target target) { return at(lane, target.lower).element; });
  }
}

}  // namespace

bool fits_select_network(const SelectProblem& problem) {
  return problem.keys.length <= kMaxLaneLength;
}

void select_by_network(const SelectProblem& problem, const Context& context) {
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    order_in_lanes<Bits>(problem.keys, problem.codec, context,
                         [&](const auto&... ordered) { answer_tile(problem, ordered...); });
  });
}

}  // namespace gemcut::cpu
