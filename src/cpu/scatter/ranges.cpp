// Each worker owns a range of the output. It reads all indices, and keeps its own updates.

#include "cpu/scatter/ranges.h"

#include "cpu/scatter/variants.h"

namespace gemcut::cpu {
namespace {

void scatter_in_ranges(const ScatterProblem& problem, int most_owners, const Context& context) {
  const ScatterPlan plan(problem, context);
  const Ranges ranges(plan, most_owners);
  // The ranges have equal numbers of updates, but not of bytes.
  const bool begins_late = problem.start && plan.is_tiled() && ranges.size() > 1 &&
                           problem.loop.count * problem.item_bytes() >= problem.dense_bytes;
  if (problem.start && !begins_late) begin_in_shares(*problem.start, context);
  const Part all{.loop = problem.loop, .item_length = problem.item_length};
  const Workers workers = Workers(context).at_most(ranges.size());
  workers.run([&](int worker) {
    if (begins_late) begin(*problem.start, ranges[worker]);
    Owner(plan, workers).update(all, ranges[worker], ranges.size() > 1);
  });
}

}  // namespace

void scatter_alone(const ScatterProblem& problem, const Context& context) {
  scatter_in_ranges(problem, 1, context);
}

void scatter_by_ranges(const ScatterProblem& problem, const Context& context) {
  scatter_in_ranges(problem, useful_workers(problem), context);
}

}  // namespace gemcut::cpu
