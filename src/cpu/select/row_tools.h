// What the algorithms that take a row at a time share.
#pragma once

#include <span>

#include "cpu/buffer.h"
#include "cpu/contiguous_rows.h"
#include "cpu/select/variants.h"
#include "cpu/skeletons/groups.h"
#include "cpu/sort/order.h"

namespace gemcut::cpu {

/// Calls `work(row's elements, its answers, team)` for each row.
template <class Bits, class Work>
void for_each_row(const SelectProblem& problem, const Context& context, std::int64_t grain,
                  const Work& work) {
  for_each_contiguous_row<Bits>(
      problem.keys, context, grain,
      [&](std::int64_t row, std::span<const Bits> elements, const Workers& team) {
        work(elements, Answers<Bits>(problem, row), team);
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
