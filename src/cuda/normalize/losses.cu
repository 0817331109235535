// Blocks add their losses up in float64. If there are several, a second launch adds up their sums.

#include "core/scratch.h"
#include "cuda/assertion.cuh"
#include "cuda/normalize/variants.h"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/teams.cuh"

namespace gemcut::cuda {
namespace {

using Places = Locator<LossProblem::kOperands, std::int64_t>;

/// With `given` sums, it reads no targets.
__global__ __launch_bounds__(kMaxBlockThreads) void add_losses(
    const __grid_constant__ LossProblem problem, const __grid_constant__ Places places,
    std::int64_t count, const Loss* given, Loss* made) {
  await_previous_kernel();
  Loss sum{};
  for (std::int64_t i = thread_in_grid(); i < count;
       i += std::int64_t{gridDim.x} * kMaxBlockThreads) {
    if (given != nullptr) {
      sum = sum + given[i];
      continue;
    }
    const auto at = places.place_of(i);
    const std::int64_t target = problem.targets[at[LossProblem::kTargets]];
    if (target != problem.ignored && !problem.is_class(target))
      fail_assertion("cross_entropy", "a target is no class");
    sum = sum + problem.take(at, target);
  }
  sum = merge_team(Adding(), sum, kMaxBlockThreads);
  if (thread_index() > 0) return;
  if (made != nullptr) {
    made[blockIdx.x] = sum;
  } else if (blockIdx.x == 0) {
    problem.write_total(sum);
  }
}

}  // namespace

void pick_losses(const LossProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t count = problem.loop.count;
  const std::int64_t blocks =
      std::min<std::int64_t>(ceil_div(count, 2 * kMaxBlockThreads), kMaxBlockThreads);
  Loss* sums = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    sums = cutter.take<Loss>(blocks > 1 && problem.total != LossTotal::none ? blocks : 0);
  });
  const Places places(problem.loop);
  queue.launch<add_losses>({blocks, kMaxBlockThreads}, problem, places, count,
                           static_cast<const Loss*>(nullptr), sums);
  if (sums != nullptr)
    queue.launch<add_losses>({1, kMaxBlockThreads}, problem, places, blocks, sums,
                             static_cast<Loss*>(nullptr));
}

}  // namespace gemcut::cuda
