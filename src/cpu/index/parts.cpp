// A few very wide items: each thread gathers its own part of every one.

#include "cpu/index/variants.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

void gather_by_parts(const GatherProblem& problem, const Context& context) {
  constexpr std::int64_t kLine = 64;
  const std::int64_t lines = ceil_div(problem.item_bytes, kLine);
  const Workers workers = Workers(context).at_most(lines);
  Context alone = context;
  alone.threads = 1;
  workers.run([&](int worker) {
    const Range share = workers.share(worker, lines);
    GatherProblem part = problem;
    part.input = static_cast<const std::byte*>(problem.input) + share.begin * kLine;
    part.output = static_cast<std::byte*>(problem.output) + share.begin * kLine;
    part.item_bytes = std::min(share.end * kLine, problem.item_bytes) - share.begin * kLine;
    gather_by_offsets(part, alone);
  });
}

}  // namespace gemcut::cpu
