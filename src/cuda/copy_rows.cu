// A tile passes through shared memory, so that each side can be walked along or across its rows.

#include "cuda/copy_rows.cuh"

#include "cuda/intrinsics.cuh"
#include "cuda/teams.cuh"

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

/// Runs of successive blocks go down the rows or along them, whichever follows memory.
struct Tiling {
  int rows;
  unsigned run;
  bool runs_down;
};

template <class T>
__global__ __launch_bounds__(kThreads) void copy_tile(const __grid_constant__ Side from,
                                                      const __grid_constant__ Side to,
                                                      Tiling tiling) {
  T* const tile = reinterpret_cast<T*>(dynamic_shared_memory());
  await_previous_kernel();
  const int tile_rows = tiling.rows;
  const unsigned place = blockIdx.x % tiling.run;
  const unsigned run = blockIdx.x / tiling.run;
  const int threads_per_row = kThreads / tile_rows;
  const int columns = threads_per_row * kItems;
  const std::int64_t first_row = std::int64_t{tiling.runs_down ? place : run} * tile_rows;
  const std::int64_t first_column = std::int64_t{tiling.runs_down ? run : place} * columns;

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
  const bool is_across = from.is_interleaved() || to.is_interleaved();
  // Otherwise a warp is best kept to one row, if that is long enough.
  const int most_rows =
      is_across || from.length < kWarpSize * kItems / 2 ? kMaxTileRows : kThreads / kWarpSize;
  const int tile_rows = power_of_two_for(from.count, most_rows);
  const std::int64_t down = ceil_div(from.count, tile_rows);
  const std::int64_t along = ceil_div(from.length, kTile / tile_rows);
  const Grid grid{.blocks = down * along,
                  .threads = kThreads,
                  .shared_bytes = static_cast<std::size_t>(kTile + kMaxTileRows) * from.width};
  const Tiling tiling{tile_rows, static_cast<unsigned>(is_across ? down : along), is_across};
  with_width(from.width, [&]<class T>(T) {
    queue.launch<copy_tile<T>>(grid, Side{from, from.is_interleaved()},
                               Side{to, to.is_interleaved()}, tiling);
  });
}

}  // namespace gemcut::cuda
