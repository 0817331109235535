// A thread to a few windows. The usual sizes are unrolled, so that all their loads are in flight at
// once.

#include "cuda/intrinsics.cuh"
#include "cuda/layout/variants.h"
#include "cuda/numbers.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"

namespace gemcut::cuda {
namespace {

using enum PoolProblem::Operand;

constexpr int kThreads = 256;
constexpr int kItems = 2;

/// `Side` is 0 for any window.
template <class T, int Side, class Index>
__global__ __launch_bounds__(kThreads) void pool(
    const __grid_constant__ PoolProblem problem,
    const __grid_constant__ Locator<5, Index> locator) {
  await_previous_kernel();
  const auto& [down, along] = problem.windows;
  const auto height = static_cast<unsigned>(problem.sizes[0]);
  const auto width = static_cast<unsigned>(problem.sizes[1]);
  const auto count = static_cast<Index>(problem.loop.count);
  const Index first = static_cast<Index>(blockIdx.x) * (kItems * kThreads) + thread_index();
  Offsets<5, Index> at[kItems];
  float best[kItems];
  int places[kItems];
#pragma unroll
  for (int item = 0; item < kItems; ++item)
    at[item] = locator.place_of(min(first + item * kThreads, count - 1));
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    const int top = static_cast<int>(at[item][kRow]) * static_cast<int>(down.stride) -
                    static_cast<int>(down.padding);
    const int left = static_cast<int>(at[item][kColumn]) * static_cast<int>(along.stride) -
                     static_cast<int>(along.padding);
    best[item] = -INFINITY;
    places[item] = -1;
#pragma unroll
    for (int i = 0; i < (Side > 0 ? Side : static_cast<int>(down.size)); ++i) {
      const int y = top + i * static_cast<int>(down.dilation);
#pragma unroll
      for (int k = 0; k < (Side > 0 ? Side : static_cast<int>(along.size)); ++k) {
        const int x = left + k * static_cast<int>(along.dilation);
        const bool is_inside =
            (static_cast<unsigned>(y) < height) & (static_cast<unsigned>(x) < width);
        const Index offset =
            y * static_cast<Index>(problem.strides[0]) + x * static_cast<Index>(problem.strides[1]);
        const auto own = static_cast<float>(__ldg(static_cast<const T*>(problem.input) +
                                                  (at[item][kInput] + (is_inside ? offset : 0))));
        const bool wins = is_inside & ((own > best[item]) | (own != own));
        best[item] = wins ? own : best[item];
        places[item] = wins ? y * static_cast<int>(width) + x : places[item];
      }
    }
  }
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    if (first + item * kThreads >= count) break;
    static_cast<T*>(problem.output)[at[item][kOutput]] = static_cast<T>(best[item]);
    if (problem.indices == nullptr) continue;
    problem.indices[at[item][kIndices]] =
        places[item] >= 0
            ? places[item]
            : problem.first_inside(0, static_cast<int>(at[item][kRow])) * problem.sizes[1] +
                  problem.first_inside(1, static_cast<int>(at[item][kColumn]));
  }
}

}  // namespace

void pool_windows(const PoolProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  const Grid grid{ceil_div(problem.loop.count, kItems * kThreads), kThreads};
  const std::int64_t most = magnitude_of(problem.loop) +
                            problem.sizes[0] * std::abs(problem.strides[0]) +
                            problem.sizes[1] * std::abs(problem.strides[1]);
  const std::int64_t side =
      problem.windows[0].size == problem.windows[1].size ? problem.windows[0].size : 0;
  with_float(problem.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) <= 4) {
      if (most >= kNarrowLimit || (side != 2 && side != 3)) {
        return queue.launch<pool<T, 0, std::int64_t>>(grid, problem,
                                                      Locator<5, std::int64_t>(problem.loop));
      }
      const Locator<5, int> locator(problem.loop);
      side == 2 ? queue.launch<pool<T, 2, int>>(grid, problem, locator)
                : queue.launch<pool<T, 3, int>>(grid, problem, locator);
    }
  });
}

}  // namespace gemcut::cuda
