// Rows that fit in shared memory, in one launch and with no scratch: chooses the team and the tile.

#include <algorithm>

#include "cuda/queue.cuh"
#include "cuda/sort/tile.cuh"
#include "cuda/sort/variants.h"

namespace gemcut::cuda {
namespace {

template <class RowTeam>
Walk walk_for(const Rows& rows, const Rows& other) {
  if (rows.is_interleaved()) return Walk::across;
  // Eight threads along a row already fill whole sectors.
  if (RowTeam::kLanes < 8 && rows.length > 1 && rows.is_packed() && (!other || other.is_packed())) {
    return Walk::packed;
  }
  return rows.step == 1 && other.step == 1 ? Walk::contiguous : Walk::along;
}

template <class RowTeam>
bool fits(std::int64_t threads, int width, const Gpu& gpu) {
  if (threads > kMaxTileThreads<RowTeam>) return false;
  const Tiling tiling{.pitch = RowTeam::slots(static_cast<int>(threads)) + kWarpSize};
  return gpu.has_shared(tiling.shared_bytes(width));
}

template <class RowTeam>
Tiling plan(const SortProblem& problem, const Gpu& gpu) {
  const auto length = static_cast<int>(problem.keys.length);
  const int team_size = RowTeam::size_for(length);
  Tiling tiling{.team_size = team_size,
                .row_bits = bit_width(kWarpSize / RowTeam::kLanes - 1),
                .pitch = RowTeam::slots(team_size),
                .length_reciprocal = static_cast<unsigned>(ceil_div(1ULL << 32, length)),
                .load = walk_for<RowTeam>(problem.keys, {}),
                .store = walk_for<RowTeam>(problem.main_output(), problem.sorted_keys)};

  // Small blocks overlap their loads with each other's sorting, but interleaved rows need company
  // to fill a sector.
  const bool is_across = tiling.load == Walk::across || tiling.store == Walk::across;
  const int wanted_rows = std::max(64 / team_size, is_across ? 8 : 1);
  while (2 * tiling.rows() <= wanted_rows &&
         problem.keys.count > tiling.rows() * gpu.multiprocessors &&
         fits<RowTeam>(2 * tiling.rows() * team_size, problem.keys.width, gpu)) {
    ++tiling.row_bits;
  }
  if (is_across && team_size >= kWarpSize) tiling.pitch += kWarpSize >> tiling.row_bits;
  return tiling;
}

template <class RowTeam>
void sort_with(const SortProblem& problem, Queue& queue) {
  const Tiling tiling = plan<RowTeam>(problem, queue.gpu());
  const Grid grid{.blocks = ceil_div(problem.keys.count, tiling.rows()),
                  .threads = tiling.rows() * tiling.team_size,
                  .shared_bytes = tiling.shared_bytes(problem.keys.width)};
  with_width(problem.keys.width, [&]<class Bits>(Bits) {
    queue.launch<sort_tile<Bits, RowTeam>>(grid, problem, tiling);
  });
}

/// Uses the first team that holds a row; the last is one of whole warps, which grows to fit.
template <class RowTeam, class... Larger>
void sort_with_first_of(const SortProblem& problem, const Context& context) {
  if constexpr (sizeof...(Larger) > 0) {
    if (problem.keys.length > RowTeam::kItems * RowTeam::kLanes) {
      return sort_with_first_of<Larger...>(problem, context);
    }
  }
  Queue queue(problem.device.index, context);
  sort_with<RowTeam>(problem, queue);
}

}  // namespace

template <int Items>
bool fits_network(const SortProblem& problem) {
  return fits<Team<Items>>(round_up(ceil_div(problem.keys.length, Items), kWarpSize),
                           problem.keys.width, Gpu::at(problem.device.index));
}

template bool fits_network<16>(const SortProblem&);
template bool fits_network<32>(const SortProblem&);

template <>
void sort_by_network<16>(const SortProblem& problem, const Context& context) {
  sort_with_first_of<Team<4, 1>, Team<8, 1>, Team<16, 1>, Team<16, 2>, Team<16, 4>, Team<16, 8>,
                     Team<16, 16>, Team<16>>(problem, context);
}

template <>
void sort_by_network<32>(const SortProblem& problem, const Context& context) {
  sort_with_first_of<Team<32, 8>, Team<32, 16>, Team<32>>(problem, context);
}

}  // namespace gemcut::cuda
