// Reductions of rows so short that a team's set-up would cost more than they do. A thread takes a
// few rows, whose loads are all in flight at once, and neighbours share sectors through the cache.

#include "cuda/queue.cuh"
#include "cuda/reduce/common_folds.cuh"
#include "cuda/reduce/variants.h"

namespace gemcut::cuda {
namespace {

using enum RowwiseProblem::Operand;

constexpr int kThreads = 256;
constexpr int kOwnRows = 2;

struct ShortRows {
  Recipe recipe;
  Loop<RowwiseProblem::kOperands>::Axis rows;
  int length;
  const void* input;
  void* results;
  void* others;
};

template <class T, Fold Kind>
__global__ __launch_bounds__(kThreads) void fold_each(const __grid_constant__ ShortRows all) {
  constexpr Recipe kRecipe{.fold = Kind};
  const std::int64_t first = std::int64_t{blockIdx.x} * (kOwnRows * kThreads) + thread_index();
  int counts[kLongestShortRow];
#pragma unroll
  for (int i = 0; i < kLongestShortRow; ++i) counts[i] = i < all.length ? 1 : 0;
  await_previous_kernel();
  Elements<T, 1> units[kOwnRows][kLongestShortRow];
#pragma unroll
  for (int own = 0; own < kOwnRows; ++own) {
    const T* const row = static_cast<const T*>(all.input) +
                         min(first + own * kThreads, all.rows.size - 1) * all.rows.step[kInput];
#pragma unroll
    for (int i = 0; i < kLongestShortRow; ++i)
      units[own][i] = {counts[i] > 0 ? __ldg(row + i) : T{}};
  }
#pragma unroll
  for (int own = 0; own < kOwnRows; ++own) {
    if (first + own * kThreads >= all.rows.size) return;
    const auto outcome = outcome_for<Kind>(
        all.recipe, tally_of<LanesFor<T>>(kRecipe, units[own], counts).folded, all.length);
    const std::int64_t place = (first + own * kThreads) * all.rows.step[kResult];
    static_cast<T*>(all.results)[place] = static_cast<T>(outcome.result);
    if (has_center(Kind) && all.others != nullptr)
      static_cast<T*>(all.others)[place] = static_cast<T>(outcome.other);
  }
}

}  // namespace

void fold_short_rows(const RowwiseProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const ShortRows all{.recipe = problem.recipe,
                      .rows = problem.rows.axes[0],
                      .length = static_cast<int>(problem.elements.count),
                      .input = problem.input,
                      .results = problem.results,
                      .others = problem.others};
  with_common_fold(problem, [&]<class T, Fold Kind> {
    queue.launch<fold_each<T, Kind>>({ceil_div(all.rows.size, kOwnRows * kThreads), kThreads}, all);
  });
}

}  // namespace gemcut::cuda
