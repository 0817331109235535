#pragma once

#include "cpu/columns.h"
#include "cpu/sort/vector_kernels.h"
#include "problems/select.h"

namespace gemcut::cpu {

/// Writes the answers for rows that lie side by side, a row to a lane.
template <class Bits, int Lanes>
struct LaneAnswers {
  const SelectProblem& problem;
  Range rows;
  const Bits* elements;  ///< By position, and then by lane.
  const Word* words;     ///< By rank, and then by lane.
  WordLayout layout;

  [[nodiscard]] Found<Bits> at(std::int64_t lane, std::int64_t rank) const {
    const int position = layout.index_in(words[rank * Lanes + lane]);
    return {.element = elements[position * Lanes + lane], .position = position};
  }

  [[nodiscard]] bool ends_in_nan() const {
    bool has_nan = false;
    for (std::int64_t lane = 0; lane < rows.size(); ++lane) {
      has_nan |= problem.codec.is_nan(at(lane, problem.keys.length - 1).element);
    }
    return has_nan;
  }

  /// Reads any rank.
  void write_each_row() const {
    for (std::int64_t lane = 0; lane < rows.size(); ++lane) {
      Answers<Bits>(problem, rows.begin + lane)
          .write_from_order([&](std::int64_t rank) { return at(lane, rank); }, 0, 1);
    }
  }

  /// For rows with the same targets, which cost more to work out than to fetch. Reads only those.
  void write_alike() const {
    const Question& question = problem.question;
    for (std::int64_t answer = 0; answer < question.answers; ++answer) {
      const Target target = question.target(answer, problem.keys.length, 0);
      const auto write = [&]<class T>(const Rows& output, T /*type*/, const auto& value_of) {
        if (output) write_column<T>(output, rows.begin, rows.size(), answer, value_of);
      };
      const auto lower = [*this, target](std::int64_t lane) { return at(lane, target.lower); };
      const auto upper = [*this, target](std::int64_t lane) { return at(lane, target.upper); };
      write(problem.indices, std::int64_t{}, [=](auto lane) { return lower(lane).position; });
      write(problem.upper_indices, std::int64_t{}, [=](auto lane) { return upper(lane).position; });
      if (question.kind == Question::Kind::quantile) {
        write(problem.values, Bits{}, [=](auto lane) {
          return question.value(lower(lane).element, upper(lane).element, target.weight);
        });
      } else {
        write(problem.values, Bits{}, [=](auto lane) { return lower(lane).element; });
      }
    }
  }
};

}  // namespace gemcut::cpu
