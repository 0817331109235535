// Sums of short rows of floats, in stock's order. A block copies a tile of rows to shared memory,
// and then one thread does for a row what stock's lanes do together.

#include "cuda/count/variants.h"
#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
template <class T>
constexpr int kLoads = 64 / sizeof(T);

/// What stock's `lane` holds once its `Lanes` lanes have been folded down to `Apart`.
template <int Lanes, int Apart, class T>
__device__ __forceinline__ T folded(const T* row, int length, int lane) {
  if constexpr (Apart < Lanes) {
    return folded<Lanes, 2 * Apart>(row, length, lane) +
           folded<Lanes, 2 * Apart>(row, length, lane + Apart);
  } else {
    T sum = row[lane];
#pragma unroll
    for (int turn = 1; turn < (Lanes < kWarpSize ? 2 : detail::kShortRowBound / Lanes); ++turn) {
      if (lane + turn * Lanes < length) sum += row[lane + turn * Lanes];
    }
    return sum;
  }
}

template <class T, int Lanes>
__global__ __launch_bounds__(kThreads) void add_tiles(const T* input, std::int64_t rows, int length,
                                                      int tile_rows, unsigned reciprocal, T* sums) {
  auto* const tile = reinterpret_cast<T*>(dynamic_shared_memory());
  const std::int64_t first = std::int64_t{blockIdx.x} * tile_rows;
  const auto own_rows = static_cast<int>(min(rows - first, std::int64_t{tile_rows}));
  const int count = own_rows * length;
  input += first * length;
  await_previous_kernel();
  T loaded[kLoads<T>];
#pragma unroll
  for (int turn = 0; turn < kLoads<T>; ++turn) {
    const int at = turn * kThreads + thread_index();
    if (at < count) loaded[turn] = __ldcs(input + at);
  }
#pragma unroll
  for (int turn = 0; turn < kLoads<T>; ++turn) {
    const int at = turn * kThreads + thread_index();
    if (at < count) tile[at + __umulhi(at, reciprocal)] = loaded[turn];
  }
  __syncthreads();
  for (int row = thread_index(); row < own_rows; row += kThreads)
    sums[first + row] = folded<Lanes, 1>(tile + row * (length | 1), length, 0) + T{0};
}

template <class T, int Lanes = kWarpSize>
void launch(const ShortSumProblem& problem, Queue& queue) {
  const int length = problem.length;
  if constexpr (Lanes > 2) {
    if (length < Lanes) return launch<T, Lanes / 2>(problem, queue);
  }
  // A row of even length gets a gap after it, so that threads read from different banks.
  const unsigned reciprocal = length % 2 == 0 ? ~0U / length + 1 : 0;
  const int tile_rows = kThreads * kLoads<T> / length;
  queue.launch<add_tiles<T, Lanes>>({ceil_div<std::int64_t>(problem.rows, tile_rows), kThreads,
                                     sizeof(T) * tile_rows * (length | 1)},
                                    static_cast<const T*>(problem.input), problem.rows, length,
                                    tile_rows, reciprocal, static_cast<T*>(problem.output));
}

}  // namespace

void add_short_rows(const ShortSumProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  problem.dtype == DType::float32 ? launch<float>(problem, queue) : launch<double>(problem, queue);
}

}  // namespace gemcut::cuda
