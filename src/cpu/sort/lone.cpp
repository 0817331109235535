// Rows of one element, which are in order already.

#include <array>

#include "cpu/sort/output.h"
#include "cpu/sort/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

void copy_lone_elements(const SortProblem& problem, const Context& context) {
  constexpr std::int64_t kBlock = 256;
  const std::array operands{&problem.keys, &problem.sorted_keys, &problem.payload,
                            &problem.sorted_payload};
  const Workers workers = Workers(context).at_most(problem.keys.count / kSortGrain);
  workers.run([&](int worker) {
    const Range share = workers.share(worker, problem.keys.count);
    std::array<std::array<std::int64_t, kBlock>, 4> offsets;
    for (std::int64_t first = share.begin; first < share.end; first += kBlock) {
      const auto rows = static_cast<int>(std::min(kBlock, share.end - first));
      for (int i = 0; i < 4; ++i) operands[i]->offsets(first, rows, offsets[i].data());
      with_width(problem.keys.width, [&]<class Bits>(Bits) {
        write_sorted<Bits>(problem, [&, keys = problem.keys.elements<Bits>()](const auto& put) {
          for (int row = 0; row < rows; ++row)
            put({offsets[1][row], offsets[2][row], offsets[3][row]}, 0, keys[offsets[0][row]], 0);
        });
      });
    }
  });
}

}  // namespace gemcut::cpu
