#include "cuda/product/attention.cuh"

#include "core/scratch.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kOwnSplits = 4;

/// A team of lanes takes an element of the output, and shares its splits.
template <class T>
__global__ __launch_bounds__(kThreads) void merge_splits(
    const __grid_constant__ AttentionProblem problem, Splits splits, unsigned count, int team) {
  admit_next_kernel();
  const std::int64_t key_count = history_of(problem).key_count;
  const auto used = static_cast<int>(ceil_div(key_count, splits.keys_of_each(key_count)));
  const auto size = static_cast<unsigned>(problem.value_size);
  const unsigned own = static_cast<unsigned>(thread_in_grid()) / team;
  const unsigned number = min(own, count - 1);  // Spare lanes must take part in the shuffles.
  const int member = thread_index() & (team - 1);
  const Query query = Query::at(problem, number / size);
  const float* const partials =
      splits.partials + std::int64_t{number / size} * splits.count * (size + 2);
  await_previous_kernel();
  if (used == 1) return;
  float center = -HUGE_VALF;
#pragma unroll kOwnSplits
  for (int split = member; split < used; split += team)
    center = fmaxf(center, partials[split * (size + 2) + size]);
  for (int distance = 1; distance < team; distance *= 2)
    center = fmaxf(center, shuffle_xor(center, distance));
  float mix = 0;
  float sum = 0;
#pragma unroll kOwnSplits
  for (int split = member; split < used; split += team) {
    const float* const partial = partials + split * (size + 2);
    const float shrink = weight_of(partial[size], center);
    mix += partial[number % size] * shrink;
    sum += partial[size + 1] * shrink;
  }
  mix = merge_lanes(Adding(), mix, team);
  sum = merge_lanes(Adding(), sum, team);
  if (member == 0 && own == number)
    write_attended<T>(problem, query, static_cast<int>(number % size), mix, center, sum);
}

}  // namespace

void attend_in_splits(const AttentionProblem& problem, SplitShape shape, bool cuts,
                      SplitLauncher launch, const Context& context) {
  Queue queue(problem.device.index, context);
  const std::int64_t groups = problem.batches * problem.groups;
  const std::int64_t group_rows = problem.group_size * problem.query_count;
  Splits splits{.least_keys = cuts ? 1 : shape.least_keys,
                .row_groups = ceil_div(group_rows, shape.rows)};
  const std::int64_t blocks = shape.blocks_per_multiprocessor * queue.gpu().multiprocessors;
  const std::int64_t wanted =
      cuts ? 3 : std::max<std::int64_t>(blocks / (groups * splits.row_groups), 1);
  const std::int64_t usable = ceil_div(problem.key_count, splits.least_keys);
  splits.count = static_cast<int>(problem.history != nullptr ? wanted : std::min(wanted, usable));
  const std::int64_t rows = groups * group_rows;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    splits.partials =
        cutter.take<float>(splits.count > 1 ? rows * splits.count * (problem.value_size + 2) : 0);
  });
  launch(problem, splits, groups * splits.count * splits.row_groups, queue);
  if (splits.count == 1) return;
  // It doesn't depend on the keys, so that a replay gives the same bits.
  const int team = power_of_two_for(ceil_div(wanted, kOwnSplits), kWarpSize);
  const std::int64_t count = rows * problem.value_size;
  with_narrow_float(problem.queries.dtype, [&]<class T>(T) {
    queue.launch<merge_splits<T>>({ceil_div(count * team, kThreads), kThreads}, problem, splits,
                                  static_cast<unsigned>(count), team);
  });
}

}  // namespace gemcut::cuda
