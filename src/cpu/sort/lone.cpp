// Rows of one element, which are in order already.

#include "cpu/columns.h"
#include "cpu/sort/variants.h"

namespace gemcut::cpu {

void copy_lone_elements(const SortProblem& problem, const Context& context) {
  const Workers workers = Workers(context).at_most(problem.keys.count / kSortGrain);
  workers.run([&](int worker) {
    const Range rows = workers.share(worker, problem.keys.count);
    if (problem.sorted_keys) copy_first_column(problem.keys, problem.sorted_keys, rows);
    if (problem.payload) {
      copy_first_column(problem.payload, problem.sorted_payload, rows);
    } else if (problem.sorted_payload) {
      write_column<std::int64_t>(problem.sorted_payload, rows.begin, rows.size(), 0,
                                 [](std::int64_t /*row*/) { return 0; });
    }
  });
}

}  // namespace gemcut::cpu
