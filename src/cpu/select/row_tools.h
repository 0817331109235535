// What the algorithms that take a row at a time share.
#pragma once

#include <algorithm>
#include <span>

#include "cpu/buffer.h"
#include "cpu/contiguous_rows.h"
#include "cpu/select/variants.h"
#include "cpu/select/vector_kernels.h"
#include "cpu/skeletons/groups.h"
#include "cpu/sort/order.h"

namespace gemcut::cpu {

/// The position of a rank's element in a row whose keys fall. Equal keys still go by lowest index.
template <class Bits>
std::int64_t position_in_falling(std::span<const Bits> row, const KeyCodec& codec,
                                 std::int64_t rank) {
  const auto own = row.end() - 1 - rank;
  const auto key = codec.encode(*own);
  const auto is_above = [&](Bits element) { return codec.encode(element) > key; };
  const auto is_equal = [&](Bits element) { return codec.encode(element) == key; };
  const auto first = own == row.begin() || is_above(own[-1])
                         ? own
                         : std::partition_point(row.begin(), own, is_above);
  const auto end =
      rank == 0 || !is_equal(own[1]) ? own + 1 : std::partition_point(own + 1, row.end(), is_equal);
  return (first - row.begin()) + (end - 1 - own);
}

/// Calls `work(row's elements, its answers, team)` for each row, but answers those itself that are
/// in order already.
template <class Bits, class Work>
void for_each_row(const SelectProblem& problem, const Context& context, std::int64_t grain,
                  const Work& work) {
  constexpr std::size_t kLeastForTrend = 64;
  const auto trend_of = SelectKernels<Bits>::of(problem.codec, isa_for(context)).trend;
  for_each_contiguous_row<Bits>(
      problem.keys, context, grain,
      [&](std::int64_t row, std::span<const Bits> elements, const Workers& team) {
        const Answers<Bits> answers(problem, row);
        const bool is_worth_a_look = elements.size() >= kLeastForTrend && team.size() == 1;
        const int trend = is_worth_a_look ? trend_of(elements, problem.codec) : 0;
        if (trend == 0) return work(elements, answers, team);
        const auto at = [&](std::int64_t rank) {
          const std::int64_t position =
              trend > 0 ? rank : position_in_falling(elements, problem.codec, rank);
          return Found<Bits>{.element = elements[position], .position = position};
        };
        answers.write_from_order(at, 0, 1);
      });
}

/// Writes a top-k, given `at(rank)`.
template <class Bits, class At>
void write_leading(const Answers<Bits>& answers, std::int64_t k, const Workers& workers,
                   const At& at) {
  const Workers writers = workers.at_most(k / kSortGrain);
  writers.run([&](int worker) {
    const Range share = writers.share(worker, k);
    in_groups<8>(
        share.size(), [&](std::int64_t i) { return at(share.begin + i); },
        [answers, rank = share.begin](int, const auto& found) mutable {
          answers.write(rank++, found);
        });
  });
}

}  // namespace gemcut::cpu
