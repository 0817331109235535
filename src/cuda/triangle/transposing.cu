// For an input that lies in another order than the output. A tile is read across its lines, and
// written along them out of shared memory. Elements that become zero are not read.

#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/triangle/lines.cuh"
#include "cuda/triangle/variants.h"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;

template <class T>
struct Tile {
  static constexpr int kSide = sizeof(T) <= 4 ? 64 : 32;
  static constexpr int kPasses = kSide * kSide / kThreads;
  /// Each line starts one bank further on.
  static constexpr int kPitch = kSide + (sizeof(T) < 4 ? 4 / sizeof(T) : 1);
};

template <class T, class Index>
__global__ __launch_bounds__(kThreads) void keep_tile(const __grid_constant__ Lines<Index> locator,
                                                      const T* input, T* output, Index lines,
                                                      unsigned tiles_along) {
  constexpr int kSide = Tile<T>::kSide;
  constexpr int kPasses = Tile<T>::kPasses;
  constexpr int kStride = kThreads / kSide;
  __shared__ Index line_targets[kSide];
  T* const tile = reinterpret_cast<T*>(dynamic_shared_memory());
  await_previous_kernel();
  const Index first_line = static_cast<Index>(blockIdx.x / tiles_along) * kSide;
  const Index first_column = static_cast<Index>(blockIdx.x % tiles_along) * kSide;
  const auto tile_lines = static_cast<int>(min(lines - first_line, Index{kSide}));
  const auto tile_columns =
      static_cast<int>(min(locator.line_length() - first_column, Index{kSide}));
  const int fast = thread_index() % kSide;
  const int slow = thread_index() / kSide;

  if (fast < tile_lines) {
    const auto start = locator.start_of(first_line + fast).moved(locator.step(), first_column);
    if (slow == 0) line_targets[fast] = start[kOutput];
    T loaded[kPasses]{};
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int column = slow + pass * kStride;
      if (column >= tile_columns) continue;
      const auto spot = start.moved(locator.step(), column);
      if (spot[kDepth] >= 0) loaded[pass] = input[spot[kInput]];
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      tile[fast * Tile<T>::kPitch + slow + pass * kStride] = loaded[pass];
    }
  }
  __syncthreads();
  if (fast >= tile_columns) return;
  T* const column = output + fast * locator.step()[kOutput];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int line = slow + pass * kStride;
    if (line < tile_lines) column[line_targets[line]] = tile[line * Tile<T>::kPitch + fast];
  }
}

}  // namespace

void keep_by_transposing(const TriangleProblem& problem, const Context& context) {
  Queue queue(problem.device.index, context);
  with_any_width(problem.width, [&]<class T>(T) {
    constexpr int kSide = Tile<T>::kSide;
    const std::int64_t tiles_along = ceil_div(problem.line.size, kSide);
    const Grid grid{.blocks = tiles_along * ceil_div(problem.lines.count, kSide),
                    .threads = kThreads,
                    .shared_bytes = kSide * Tile<T>::kPitch * sizeof(T)};
    with_lines(problem.with_lines_in_input_order(), [&]<class Index>(const Lines<Index>& locator) {
      queue.launch<keep_tile<T, Index>>(
          grid, locator, static_cast<const T*>(problem.input), static_cast<T*>(problem.output),
          static_cast<Index>(problem.lines.count), static_cast<unsigned>(tiles_along));
    });
  });
}

}  // namespace gemcut::cuda
