// A tile passes through shared memory, so that each side can be walked along or across its rows.

#include "cuda/copy_rows.cuh"

#include <algorithm>

#include "cuda/intrinsics.cuh"

namespace gemcut::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 8;
constexpr int kTile = kThreads * kItems;
constexpr int kMaxTileRows = 32;

struct Side {
  Rows rows;
  bool is_interleaved;
};

template <class T>
__global__ __launch_bounds__(kThreads) void copy_tile(const __grid_constant__ Side from,
                                                      const __grid_constant__ Side to,
                                                      int tile_rows, unsigned tiles_across) {
  T* const tile = reinterpret_cast<T*>(dynamic_shared_memory());
  await_previous_kernel();
  const int threads_per_row = kThreads / tile_rows;
  const int columns = threads_per_row * kItems;
  const std::int64_t first_row = std::int64_t{blockIdx.x % tiles_across} * tile_rows;
  const std::int64_t first_column = std::int64_t{blockIdx.x / tiles_across} * columns;

  const auto for_each = [&](const Side& side, const auto& visit) {
    const int thread = thread_index();
    const int row = side.is_interleaved ? thread % tile_rows : thread / threads_per_row;
    const int start = side.is_interleaved ? thread / tile_rows : thread % threads_per_row;
    if (first_row + row >= side.rows.count) return;
    T* const elements = side.rows.elements<T>() + side.rows.offset(first_row + row);
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const int column = start + item * threads_per_row;
      if (first_column + column >= side.rows.length) continue;
      visit(item, tile[row * (columns + 1) + column],
            elements[(first_column + column) * side.rows.step]);
    }
  };

  T loaded[kItems];
  for_each(from, [&](int item, T& /*staged*/, T& element) { loaded[item] = element; });
  for_each(from, [&](int item, T& staged, T& /*element*/) { staged = loaded[item]; });
  __syncthreads();
  for_each(to, [&](int /*item*/, T& staged, T& element) { element = staged; });
}

}  // namespace

void copy_rows(const Rows& from, const Rows& to, Queue& queue) {
  const auto tile_rows = static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(from.count, kMaxTileRows))));
  const std::int64_t tiles_across = ceil_div(from.count, tile_rows);
  const Grid grid{.blocks = tiles_across * ceil_div(from.length, kTile / tile_rows),
                  .threads = kThreads,
                  .shared_bytes = static_cast<std::size_t>(kTile + kMaxTileRows) * from.width};
  with_width(from.width, [&]<class T>(T) {
    queue.launch<copy_tile<T>>(grid, Side{from, from.is_interleaved()},
                               Side{to, to.is_interleaved()}, tile_rows,
                               static_cast<unsigned>(tiles_across));
  });
}

}  // namespace gemcut::cuda
