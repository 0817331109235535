// Workers share out an axis along which updates never meet, so each reads only its own indices.

#include "cpu/scatter/owner.h"
#include "cpu/scatter/variants.h"

namespace gemcut::cpu {
namespace {

using enum ScatterProblem::Operand;

/// With fewer bytes, workers would write to the same pair of cache lines.
constexpr std::int64_t kLeastColumnBytes = 128;

Part part_of(const ScatterProblem& problem, int axis, Range range) {
  Part part{.origin = Offsets<ScatterProblem::kOperands>{}.moved(problem.loop.axes[axis].step,
                                                                 range.begin),
            .item_length = problem.item_length};
  for (int i = 0; i < problem.loop.rank; ++i) {
    part.loop.add(i == axis ? range.size() : problem.loop.axes[i].size, problem.loop.axes[i].step);
  }
  return part;
}

std::int64_t bytes_along(const ScatterProblem& problem, int axis) {
  if (axis < 0) return problem.item_bytes();
  const auto& [size, step] = problem.loop.axes[axis];
  return size * std::min(std::abs(step[kOutput]), kLeastColumnBytes);
}

/// -1 stands for the items.
int column_axis(const ScatterProblem& problem) {
  int best = -1;
  for (int axis = 0; axis < problem.loop.rank; ++axis) {
    if (bytes_along(problem, axis) > bytes_along(problem, best)) best = axis;
  }
  return best;
}

}  // namespace

void begin_in_shares(const StartProblem& problem, const Context& context) {
  constexpr std::int64_t kGrainBytes = 128 << 10;
  const Workers workers = Workers(context).at_most(problem.bytes / kGrainBytes);
  workers.run([&](int worker) { begin(problem, workers.share(worker, problem.bytes)); });
}

int useful_workers(const ScatterProblem& problem) {
  constexpr std::int64_t kGrainBytes = 128 << 10;
  const std::int64_t cost = problem.loop.count * (problem.item_bytes() + 16);
  return static_cast<int>(std::clamp<std::int64_t>(cost / kGrainBytes, 1, problem.threads));
}

int slab_axis(const ScatterProblem& problem) {
  for (int axis = problem.loop.rank - 1; axis >= 0; --axis) {
    const std::int64_t step = problem.loop.axes[axis].step[kOutput];
    if (step > 0 && step >= problem.reach(axis).extent() - 1 + problem.item_bytes()) return axis;
  }
  return -1;
}

void scatter_by_slabs(const ScatterProblem& problem, const Context& context) {
  constexpr std::int64_t kCachedBytes = 64 << 10;
  const int axis = slab_axis(problem);
  const std::int64_t slabs = problem.loop.axes[axis].size;
  const std::int64_t step = problem.loop.axes[axis].step[kOutput];
  const Reach reach = problem.reach(axis);
  const bool begins_late = problem.start && slabs * step == problem.dense_bytes;
  if (problem.start && !begins_late) begin_in_shares(*problem.start, context);

  const ScatterPlan plan(problem, context);
  const std::int64_t starters = begins_late ? problem.dense_bytes / (2 * kCachedBytes) : 0;
  const Workers workers =
      Workers(context).at_most(std::min(slabs, useful_workers(problem) + starters));
  const std::int64_t slab_bytes =
      begins_late || problem.rounds_once ? step : problem.loop.count / slabs * problem.item_bytes();
  // A group reads whole cache lines of the source, and has lines that can take turns.
  const std::int64_t source_step = std::abs(problem.loop.axes[axis].step[kSource]);
  const std::int64_t least =
      std::min(std::max<std::int64_t>(plan.is_direct() ? kLinesInTurn : 1,
                                      source_step > 0 ? 2 * kLeastColumnBytes / source_step : 1),
               slabs / workers.size());
  const std::int64_t group = std::max(
      least,
      std::min(kCachedBytes / slab_bytes, ceil_div<std::int64_t>(slabs, 4 * workers.size())));
  Dealer dealer(ceil_div(slabs, group), workers);
  workers.run([&](int worker) {
    Owner owner(plan, workers);
    dealer.drain(worker, [&](std::int64_t task) {
      const Range own{task * group, std::min((task + 1) * group, slabs)};
      if (begins_late) begin(*problem.start, {own.begin * step, own.end * step});
      owner.update(part_of(problem, axis, own),
                   {own.begin * step + reach.least, (own.end - 1) * step + reach.greatest + 1},
                   false);
    });
  });
}

std::int64_t column_shares(const ScatterProblem& problem) {
  return bytes_along(problem, column_axis(problem)) / kLeastColumnBytes;
}

void scatter_by_columns(const ScatterProblem& problem, const Context& context) {
  if (problem.start) begin_in_shares(*problem.start, context);
  const ScatterPlan plan(problem, context);
  const int axis = column_axis(problem);
  const std::int64_t width = size_of(problem.dtype);
  const std::int64_t size = axis < 0 ? problem.item_length : problem.loop.axes[axis].size;
  const std::int64_t shares = column_shares(problem);
  const std::int64_t grain = axis < 0 ? kLeastColumnBytes / width : size / shares;
  const Workers workers =
      Workers(context).at_most(std::min<std::int64_t>(useful_workers(problem), shares));
  const Reach reach = problem.reach();
  workers.run([&](int worker) {
    const Range grains = workers.share(worker, ceil_div(size, grain));
    const Range own{grains.begin * grain, std::min(grains.end * grain, size)};
    const Part part = axis >= 0
                          ? part_of(problem, axis, own)
                          : Part{problem.loop,
                                 {own.begin * width, problem.has_one_value ? 0 : own.begin * width},
                                 own.size()};
    Owner(plan, workers).update(part, {reach.least, reach.greatest + 1}, false);
  });
}

}  // namespace gemcut::cpu
