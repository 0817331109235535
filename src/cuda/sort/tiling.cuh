// The host's side of tile.cuh: which team a row gets, and how many rows a block.
#pragma once

#include <algorithm>

#include "cuda/queue.cuh"
#include "cuda/sort/tile.cuh"

namespace gemcut::cuda {

/// The walk that suits `rows`, and `other` too if there is one.
template <class RowTeam>
Walk walk_for(const Rows& rows, const Rows& other = {}) {
  if (rows.is_interleaved()) return Walk::across;
  // Eight threads along a row already fill whole sectors.
  if (RowTeam::kLanes < 8 && rows.length > 1 && rows.is_packed() && (!other || other.is_packed())) {
    return Walk::packed;
  }
  return rows.step == 1 && other.step == 1 ? Walk::contiguous : Walk::along;
}

template <class RowTeam>
bool fits_block(std::int64_t threads, int width, const Gpu& gpu) {
  if (threads > kMaxTileThreads<RowTeam>) return false;
  const Tiling tiling{.pitch = RowTeam::slots(static_cast<int>(threads)) + kWarpSize};
  return gpu.has_shared(tiling.shared_bytes(width));
}

template <class RowTeam>
bool fits_tile(const Rows& keys, const Gpu& gpu) {
  return fits_block<RowTeam>(round_up(ceil_div(keys.length, RowTeam::kItems), kWarpSize),
                             keys.width, gpu);
}

template <class RowTeam>
Tiling plan_tiles(const Rows& keys, Walk store, const Gpu& gpu) {
  const auto length = static_cast<int>(keys.length);
  const int team_size = RowTeam::size_for(length);
  Tiling tiling{.team_size = team_size,
                .row_bits = bit_width(kWarpSize / RowTeam::kLanes - 1),
                .pitch = RowTeam::slots(team_size),
                .length_reciprocal = static_cast<unsigned>(ceil_div(1ULL << 32, length)),
                .load = walk_for<RowTeam>(keys),
                .store = store};

  // Small blocks overlap their loads with each other's sorting, but a block needs several
  // interleaved rows to fill a sector.
  const bool is_across = tiling.load == Walk::across || tiling.store == Walk::across;
  const int wanted_rows = std::max((team_size == 1 ? 128 : 64) / team_size, is_across ? 8 : 1);
  while (2 * tiling.rows() <= wanted_rows && keys.count > tiling.rows() * gpu.multiprocessors &&
         fits_block<RowTeam>(2 * tiling.rows() * team_size, keys.width, gpu)) {
    ++tiling.row_bits;
  }
  if (is_across && team_size >= kWarpSize) tiling.pitch += kWarpSize >> tiling.row_bits;
  return tiling;
}

inline Grid grid_for(const Rows& keys, const Tiling& tiling) {
  return {.blocks = ceil_div(keys.count, tiling.rows()),
          .threads = tiling.rows() * tiling.team_size,
          .shared_bytes = tiling.shared_bytes(keys.width)};
}

/// Calls `use` with the first team that holds a row; the last is of whole warps, and grows to fit.
template <class RowTeam, class... Larger, class Use>
void with_first_team_for(std::int64_t length, const Use& use) {
  if constexpr (sizeof...(Larger) > 0) {
    if (length > RowTeam::kItems * RowTeam::kLanes)
      return with_first_team_for<Larger...>(length, use);
  }
  use(RowTeam{});
}

}  // namespace gemcut::cuda
