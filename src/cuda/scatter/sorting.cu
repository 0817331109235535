// Floating sums in a fixed order. The updates are sorted by their places, with keys of just as many
// bits as those need, and each place's updates are then a run for chains.cuh. A single float32 is
// sorted along with its key, which spares reading it from afar.

#include "core/scratch.h"
#include "cuda/block_sums.cuh"
#include "cuda/scatter/chains.cuh"
#include "cuda/scatter/variants.h"
#include "cuda/skeletons/lookups.cuh"
#include "gemcut/detail/scatter.h"
#include "problems/sort.h"

namespace gemcut::cuda {
namespace {

using enum ScatterProblem::Operand;

constexpr int kThreads = 256;
using detail::kMostPlacesPerBlock;

struct Keying {
  Locator<ScatterProblem::kOperands, std::int64_t> updates;
  Lookup lookups[kMaxIndexedDims];
  int lookup_count;
  bool skips;
  std::int64_t padding;
  std::uint32_t count;
  std::uint32_t skipped;  ///< The key after all others.
  const std::uint32_t* carried;
};

__global__ __launch_bounds__(kThreads) void make_keys(const __grid_constant__ Keying keying,
                                                      std::uint32_t* keys, std::uint32_t* payload,
                                                      unsigned* long_count) {
  await_previous_kernel();
  const std::uint32_t number = blockIdx.x * kThreads + threadIdx.x;
  if (number == 0) *long_count = 0;
  if (number >= keying.count) return;
  const auto place = keying.updates.place_of(number);
  const std::uint32_t own =
      keying.carried != nullptr ? __ldcs(keying.carried + place[kSource]) : number;
  std::int64_t key = 0;
#pragma unroll
  for (int i = 0; i < kMaxIndexedDims; ++i) {
    if (i >= keying.lookup_count) break;
    const Lookup& lookup = keying.lookups[i];
    const std::int64_t index = load_index(lookup, place[kIndices + i]);
    const bool is_skipped = keying.skips && (!lookup.holds(index) || index == keying.padding);
    key = is_skipped ? keying.skipped : key * lookup.bound + position_of(index, lookup);
  }
  keys[number] = static_cast<std::uint32_t>(key);
  payload[number] = own;
}

/// A copy from the host could not be captured in a graph.
__global__ void write_value(std::uint64_t* value, std::uint64_t bits) {
  await_previous_kernel();
  *value = bits;
}

struct Sorted {
  const std::uint32_t* keys;
  std::int64_t count;
  std::uint32_t skipped;
  Locator<1, std::int64_t> targets;
  int places_per_block;
  Divisor<int> units_per_block;
  std::int64_t unit_count;
  unsigned column_blocks;
  bool are_runs_adjacent;  ///< If so, neighbouring threads take runs, and not columns.
};

/// A block takes the runs that start among some places, and some of their columns.
template <class T, int Size>
__global__ __launch_bounds__(kThreads,
                             2) void add_short_runs(const __grid_constant__ Sorted sorted,
                                                    const __grid_constant__ Chains chains) {
  auto* const starts = reinterpret_cast<int*>(dynamic_shared_memory());
  await_previous_kernel();
  const std::uint32_t* const keys = sorted.keys;
  const std::int64_t first =
      std::int64_t{blockIdx.x / sorted.column_blocks} * sorted.places_per_block;
  const std::int64_t end = min(first + sorted.places_per_block, sorted.count);
  const std::int64_t first_unit =
      std::int64_t{blockIdx.x % sorted.column_blocks} * sorted.units_per_block.size();

  const int each = ceil_div(sorted.places_per_block, kThreads);
  const std::int64_t own = first + thread_index() * each;
  std::uint32_t heads = 0;
  for (int i = 0; i < each && own + i < end; ++i) {
    heads |= (own + i == 0 || __ldg(keys + own + i) != __ldg(keys + own + i - 1) ? 1 : 0) << i;
  }
  BlockSums runs = sum_over_block(__popc(heads));
  if (runs.total == 0) return;
  for (; heads != 0; heads &= heads - 1)
    starts[runs.before++] = thread_index() * each + __ffs(heads) - 1;
  const std::uint32_t last_key = __ldg(keys + end - 1);
  const auto goes_on = [&](std::int64_t place) {
    return place < sorted.count && __ldg(keys + place) == last_key;
  };
  // All threads probe for the last run's end: next to it first, and then over all that is left.
  std::int64_t last_end = end + __syncthreads_count(goes_on(end + thread_index()));
  for (std::int64_t left = last_end - end < kThreads ? 0 : sorted.count - last_end; left > 0;) {
    const std::int64_t step = ceil_div(left, kThreads);
    last_end += step * __syncthreads_count(goes_on(last_end + (thread_index() + 1) * step - 1));
    left = step - 1;
  }

  for (int task = thread_index(); task < runs.total * sorted.units_per_block.size();
       task += kThreads) {
    int number = task;
    std::int64_t unit = first_unit;
    if (sorted.are_runs_adjacent) {
      unit += task / runs.total;
      number %= runs.total;
    } else {
      unit += sorted.units_per_block.divide(number);
    }
    Run run{first + starts[number],
            number + 1 < runs.total ? first + starts[number + 1] : last_end};
    const std::uint32_t key = __ldg(keys + run.begin);
    if (unit >= sorted.unit_count || key == sorted.skipped) continue;
    run.target = sorted.targets.place_of(key)[0];
    if (!chains.is_long(run)) {
      do_short_run<T, Size>(chains, run, unit * Size);
    } else if (unit == 0) {
      chains.list(run);
    }
  }
}

}  // namespace

void add_in_order(const ScatterProblem& problem, const Context& context) {
  if (problem.start) begin_output(*problem.start, context);
  Queue queue(problem.device.index, context);
  const int width = size_of(problem.dtype);
  Loop<ScatterProblem::kOperands> updates;
  Loop<2> columns;
  columns.add(problem.item_length, {1, problem.has_one_value ? 0 : 1});
  std::int64_t steps = 0;
  for (auto [size, step] : std::span(problem.loop.axes, problem.loop.rank)) {
    step[kSource] /= width;
    if (step[kOutput] != 0) {
      columns.add(size, {step[kOutput] / width, step[kSource]});
    } else {
      updates.add(size, step);
      steps |= step[kSource];
    }
  }
  Loop<1> targets;
  for (int i = problem.lookup_count - 1; i >= 0; --i) {
    targets.add(problem.lookups[i].bound, {problem.lookups[i].stride / width});
    steps |= problem.lookups[i].stride / width;
  }

  const std::int64_t count = updates.count;
  const std::int64_t most_long =
      problem.order == SumOrder::blocks ? 0 : count / (Chains::kLongestShort + 1);
  std::uint32_t* arrays[4];
  Run* long_runs = nullptr;
  unsigned* long_count = nullptr;
  std::uint64_t* value = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    for (std::uint32_t*& array : arrays) array = cutter.take<std::uint32_t>(count);
    long_runs = cutter.take<Run>(most_long);
    long_count = cutter.take<unsigned>(1);
    value = cutter.take<std::uint64_t>(1);
  });
  const auto [keys, payload, sorted_keys, sorted_payload] = arrays;
  const void* source = problem.source;
  if (source == nullptr) {
    queue.launch<write_value>({1, 1}, value, problem.constant);
    source = value;
  }

  const bool carries = width == 4 && columns.count == 1 && problem.order != SumOrder::blocks;
  Keying keying{.updates = Locator<ScatterProblem::kOperands, std::int64_t>(updates),
                .lookup_count = problem.lookup_count,
                .skips = problem.skips,
                .padding = problem.padding,
                .count = static_cast<std::uint32_t>(count),
                .skipped = static_cast<std::uint32_t>(targets.count),
                .carried = carries ? static_cast<const std::uint32_t*>(source) : nullptr};
  std::copy_n(problem.lookups, problem.lookup_count, keying.lookups);
  queue.launch<make_keys>({ceil_div(count, kThreads), kThreads}, keying, keys, payload, long_count);
  const int bits = std::max(bit_width(targets.count - (problem.skips ? 0 : 1)), 1);
  run_best_variant(SortProblem{.device = problem.device,
                               .codec = KeyCodec::of_low_bits(4, bits, false),
                               .keys = Rows::packed(keys, 4, 1, count),
                               .payload = Rows::packed(payload, 4, 1, count),
                               .sorted_keys = Rows::packed(sorted_keys, 4, 1, count),
                               .sorted_payload = Rows::packed(sorted_payload, 4, 1, count)},
                   context);

  Loop<1> rows = updates.narrowed<1>(kSource);
  if (carries) (rows = {}).add(count, {1});
  const Chains chains{
      .source = carries ? sorted_payload : source,
      .output = problem.output,
      .rows = carries ? nullptr : sorted_payload,
      .row_offsets = Locator<1, std::int64_t>(rows),
      .row_pitch = rows.rank == 1 ? rows.axes[0].step[0] : 0,
      .columns = Locator<2, std::int64_t>(columns),
      .column_count = columns.count,
      .order = problem.order,
      .combine = Combine::sum,
      .has_initial = problem.order >= SumOrder::tens,
      .rounds = problem.order == SumOrder::each || problem.order == SumOrder::blocks,
      .scales_by_length = problem.scales_by_frequency,
      .long_runs = long_runs,
      .long_count = long_count,
      .most_long = most_long};
  const bool takes_packs = has_packs(columns, steps, chains, width);
  const std::int64_t units = takes_packs ? columns.count * width / kPackBytes : columns.count;
  // If a column's updates are contiguous, a block takes all of them, for fewer columns.
  const bool are_runs_adjacent =
      chains.row_pitch == 1 && count <= kMostPlacesPerBlock && units >= 4096;
  const std::int64_t units_per_block = are_runs_adjacent
                                           ? ceil_div(4 * kThreads, std::min(count, targets.count))
                                           : std::min<std::int64_t>(units, kThreads);
  // A block should have a task for each thread, if runs are as long as they can be on average.
  const std::int64_t wanted =
      ceil_div(count, std::min(count, targets.count)) * 2 * kThreads / units_per_block;
  const std::int64_t even_share =
      ceil_div(count * ceil_div(units, units_per_block), 8 * queue.gpu().multiprocessors);
  const Sorted sorted{
      .keys = sorted_keys,
      .count = count,
      .skipped = keying.skipped,
      .targets = Locator<1, std::int64_t>(targets),
      .places_per_block = static_cast<int>(
          are_runs_adjacent
              ? count
              : std::min<std::int64_t>({wanted, std::max(even_share, kThreads / units_per_block),
                                        kMostPlacesPerBlock})),
      .units_per_block = Divisor<int>(units_per_block),
      .unit_count = units,
      .column_blocks = static_cast<unsigned>(ceil_div(units, units_per_block)),
      .are_runs_adjacent = are_runs_adjacent};
  const Grid grid{.blocks = ceil_div(count, sorted.places_per_block) * sorted.column_blocks,
                  .threads = kThreads,
                  .shared_bytes = sorted.places_per_block * sizeof(int)};
  with_float(problem.dtype, [&]<class T>(T) {
    takes_packs ? queue.launch<add_short_runs<T, kPackSize<T>>>(grid, sorted, chains)
                : queue.launch<add_short_runs<T, 1>>(grid, sorted, chains);
  });
  do_long_runs(chains, problem.dtype, queue);
}

}  // namespace gemcut::cuda
