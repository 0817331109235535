// Rows are zeroed a few at a time, and get their ones while they are in the cache.

#include <cstring>

#include "cpu/scatter/variants.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

void write_one_hot(const OneHotProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 1 << 14;
  const std::int64_t classes = problem.classes;
  const Workers workers = Workers(context).at_most(problem.count * classes / kGrain);
  const std::int64_t group = ceil_div(kGrain, classes);
  workers.run([&](int worker) {
    const Range share = workers.share(worker, problem.count);
    for (std::int64_t first = share.begin; first < share.end; first += group) {
      const std::int64_t end = std::min(first + group, share.end);
      std::memset(problem.output + first * classes, 0,
                  (end - first) * classes * sizeof(std::int64_t));
      for (std::int64_t row = first; row < end; ++row) {
        const std::int64_t index = load_once(problem.indices + row);
        if (index < 0 || index >= classes) refuse_index(index, classes);
        problem.output[row * classes + index] = 1;
      }
    }
  });
}

}  // namespace gemcut::cpu
