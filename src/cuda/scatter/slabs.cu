// Dense assignments within slabs of the output, as a scatter along the last dimension has them.
// Narrow stores to the L2 cache are slow, so a block builds a window of the output in shared
// memory. A slab of several windows has its updates read by that many blocks.

#include "cuda/scatter/walk.cuh"

namespace gemcut::cuda {
namespace {

using enum ScatterProblem::Operand;
using Walk = UpdateWalk<1, int>;

/// In elements.
struct Slabs {
  int size;
  int updates;  ///< Of each.
  int group;    ///< The slabs that a block takes together.
  int total;
  int window;
  Divisor<int> windows;
};

template <class Bits>
__global__ __launch_bounds__(kMaxBlockThreads) void fill_windows(const __grid_constant__ Walk walk,
                                                                 Slabs slabs, const Bits* input,
                                                                 Bits* output, bool is_boolean) {
  constexpr int kItems = 8;
  auto* const window = reinterpret_cast<Bits*>(dynamic_shared_memory());
  await_previous_kernel();
  const int threads = static_cast<int>(blockDim.x);
  int group = static_cast<int>(blockIdx.x);
  const int skipped = slabs.windows.divide(group) * slabs.window;
  const int least = group * slabs.group * slabs.size + skipped;
  const int size = min(min(slabs.window, slabs.group * slabs.size - skipped), slabs.total - least);
  for (int i = thread_index(); i < size; i += threads) copy_async(window + i, input + least + i);
  await_copies();
  __syncthreads();

  const auto one = walk.one_value<Bits>();
  const int begin = group * slabs.group * slabs.updates;
  const int end = begin + min(slabs.group * slabs.updates, walk.count - begin);
#pragma unroll 1
  for (int first = begin + thread_index(); first < end; first += kItems * threads) {
    int sources[kItems];
    int targets[kItems];
    walk.locate<false>(first, threads, sources, targets);
    Bits updates[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item) updates[item] = walk.load<false>(sources[item], one);
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const auto place = static_cast<unsigned>(targets[item] - least);
      if (place < static_cast<unsigned>(size) && first + item * threads < end)
        window[place] = is_boolean ? as_booleans(updates[item]) : updates[item];
    }
  }
  __syncthreads();
  for (int i = thread_index(); i < size; i += threads) __stcs(output + least + i, window[i]);
}

}  // namespace

std::int64_t windows_per_slab(const ScatterProblem& problem) {
  const auto& [slabs, step] = problem.loop.axes[problem.loop.rank - 1];
  const bool has_slabs = problem.combine == Combine::assign && problem.lookup_count == 1 &&
                         slabs * step[kOutput] == problem.dense_bytes && problem.dense_bytes > 0 &&
                         (!problem.start || problem.start->input != nullptr) &&
                         UpdateUnits(problem, size_of(problem.dtype)).is_narrow;
  // The rest is left to the L1 cache.
  return has_slabs ? ceil_div(step[kOutput], Gpu::at(problem.device.index).shared_bytes / 10 * 9)
                   : 0;
}

void store_by_slabs(const ScatterProblem& problem, const Context& context) {
  constexpr int kSmallWindowBytes = 16 << 10;
  Queue queue(problem.device.index, context);
  const int width = size_of(problem.dtype);
  const UpdateUnits units(problem, width);
  const auto& [count, step] = problem.loop.axes[problem.loop.rank - 1];
  const std::int64_t size = step[kOutput] / width;
  // Tiny slabs with many updates must still make blocks for all of the GPU.
  const std::int64_t group = std::clamp<std::int64_t>(
      kSmallWindowBytes / step[kOutput], 1, ceil_div(count, 8 * queue.gpu().multiprocessors));
  const std::int64_t windows = windows_per_slab(problem);
  const Slabs slabs{.size = static_cast<int>(size),
                    .updates = static_cast<int>(units.loop.count / count),
                    .group = static_cast<int>(group),
                    .total = static_cast<int>(size * count),
                    .window = static_cast<int>(ceil_div(group * size, windows)),
                    .windows = Divisor<int>(windows)};
  const std::size_t bytes = static_cast<std::size_t>(slabs.window) * width;
  const Grid grid{ceil_div(count, group) * windows,
                  bytes > 3 * kSmallWindowBytes ? kMaxBlockThreads : kMaxBlockThreads / 4, bytes};
  with_width(width, [&]<class Bits>(Bits) {
    queue.launch<fill_windows<Bits>>(
        grid, Walk(problem, units), slabs,
        reinterpret_cast<const Bits*>(problem.start ? problem.start->input : problem.output),
        reinterpret_cast<Bits*>(problem.output), problem.dtype == DType::boolean);
  });
}

}  // namespace gemcut::cuda
