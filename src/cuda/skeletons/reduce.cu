// Chooses the teams, tiles and pieces of a reduction.

#include "cuda/skeletons/reduce.cuh"

namespace gemcut::cuda {
namespace {

/// A block that reads no more than this is done before a second launch could begin.
constexpr std::int64_t kUncutBlockBytes = 640 << 10;
/// A block that reads less than this doesn't repay its cluster's barriers.
constexpr std::int64_t kClusteredBlockBytes = 64 << 10;
/// A piece's start and end cost as much as this many loads by each of its threads.
constexpr int kLeastLoadsPerThread = 8;
/// Waves of blocks along rows: with more, the last one leaves less of the GPU idle.
constexpr int kWaves = 4;

bool fills(std::int64_t threads, const Gpu& gpu) { return 4 * threads >= 3 * threads_to_fill(gpu); }

/// How many pieces to cut each row into, if uncut rows would keep `threads` threads busy.
std::int64_t wanted_pieces(std::int64_t threads, std::int64_t loads_per_thread, int waves,
                           const Gpu& gpu) {
  if (fills(threads, gpu)) return 1;
  return std::clamp<std::int64_t>(loads_per_thread / kLeastLoadsPerThread, 1,
                                  waves * threads_to_fill(gpu) / threads);
}

/// Eight lanes fill a cache line. More are worth their merging only if each has work enough.
std::int64_t lanes_for(std::int64_t loads) {
  return std::max(std::min<std::int64_t>(ceil_div(loads, loads <= 4 ? 2 : 4), 8), loads / 16);
}

/// Teams wider than a warp need a barrier, so they are only for rows too few for the GPU.
int team_for(std::int64_t rows, std::int64_t loads, const Gpu& gpu) {
  const std::int64_t for_waves =
      std::max<std::int64_t>(kWaves * threads_to_fill(gpu) / (2 * rows), kWarpSize);
  const std::int64_t to_fill = threads_to_fill(gpu) / (2 * rows) + 1;
  return std::max(power_of_two_for(std::min(lanes_for(loads), for_waves), kTeamBlockThreads),
                  power_of_two_for(std::min(to_fill, ceil_div(loads, 2)), kMaxBlockThreads));
}

ReductionPlan plan_along(const Reduction& input, int least_pieces, const Gpu& gpu,
                         TileSize tile_size) {
  const Rows& rows = input.rows;
  const Rows& segments = input.segments;
  const int pack_size = rows.step == 1 ? kPackBytes / rows.width : 1;
  const std::int64_t segment_loads = ceil_div(rows.length, pack_size);
  const std::int64_t row_loads = segment_loads * segments.count;
  const std::int64_t row_bytes = row_loads * kPackBytes;

  const int team = scaled(team_for(rows.count, row_loads, gpu), inverse(tile_size));
  ReductionPlan plan{.team = std::min(team, kMaxBlockThreads)};
  std::int64_t pieces = 1;
  if (gpu.has_clusters && plan.team == kMaxBlockThreads && least_pieces == 1) {
    // A cluster's blocks must be neighbours on the chip, so some multiprocessors stay idle.
    const std::int64_t room = 3 * gpu.multiprocessors / (4 * rows.count);
    pieces = std::clamp<std::int64_t>(std::min(room, row_bytes / kClusteredBlockBytes), 1,
                                      kMaxClusterBlocks);
    plan.is_clustered = true;
  }
  // Segments take several times the instructions.
  const std::int64_t uncut_bytes = kUncutBlockBytes / (segments.count > 1 ? 4 : 1);
  if (row_bytes > pieces * uncut_bytes && !fills(rows.count * plan.team, gpu)) {
    plan.team = kTeamBlockThreads;
    pieces = wanted_pieces(rows.count * plan.team, row_loads / plan.team,
                           scaled(kWaves, inverse(tile_size)), gpu);
    plan.is_clustered = false;
  }

  // Segments that share cache lines are read at the same time.
  const bool are_interleaved = std::abs(segments.pitch()) < std::abs(rows.step);
  const int least_groups =
      power_of_two_for(are_interleaved ? segments.run_size() : 1, std::min(plan.team, 8));
  plan.lanes = power_of_two_for(
      std::max(lanes_for(segment_loads), ceil_div<std::int64_t>(plan.team, segments.count)),
      plan.team / (segments.count > 1 ? least_groups : 1));
  plan.threads = std::max(plan.team, kTeamBlockThreads);
  plan.tiles = ceil_div(rows.count, plan.threads / plan.team);
  plan.pieces = Pieces::of(input, std::max<std::int64_t>(pieces, least_pieces),
                           plan.team / plan.lanes, plan.lanes * pack_size);
  return plan;
}

/// Whether each aligned pack holds one column of successive rows.
bool has_packs_across(const Reduction& input) {
  const Rows& rows = input.rows;
  const int size = kPackBytes / rows.width;
  return bytes_past_pack(rows.data) == 0 && rows.pitch() == 1 && rows.run_size() % size == 0 &&
         rows.step % size == 0 && rows.starts_at_multiples_of(size, 1) &&
         (input.segments.count == 1 || input.segments.starts_at_multiples_of(size));
}

ReductionPlan plan_across(const Reduction& input, int least_pieces, const Gpu& gpu) {
  const Rows& rows = input.rows;
  ReductionPlan plan{.rows_per_lane = has_packs_across(input) ? kPackBytes / rows.width : 1};
  const std::int64_t all_lanes = rows.count / plan.rows_per_lane;

  // Slices make work for idle threads, but leave each column at least 128 to 256 bytes.
  const int least_lanes = power_of_two_for(rows.run_size() / plan.rows_per_lane,
                                           plan.rows_per_lane == 1 ? kWarpSize : kWarpSize / 2);
  const std::int64_t wanted_slices =
      std::min(kWaves * threads_to_fill(gpu) / (2 * all_lanes), rows.length / kLeastLoadsPerThread);
  const int slices = power_of_two_for(wanted_slices, kTeamBlockThreads / least_lanes);
  plan.lanes = kTeamBlockThreads / slices;
  plan.tiles = ceil_div(all_lanes, plan.lanes);
  const std::int64_t loads = input.row_size() / slices;
  // A thread's loads wait for each other, so here time goes by their number, not their bytes.
  // These are done in less time than the host needs for a second launch.
  const bool is_brief = loads <= 12 * kLeastLoadsPerThread;
  const std::int64_t pieces =
      is_brief ? 1 : wanted_pieces(plan.tiles * kTeamBlockThreads, loads, 1, gpu);
  plan.pieces = Pieces::of(input, std::max<std::int64_t>(pieces, least_pieces), 1, slices);
  return plan;
}

ReductionPlan plan_staged(const Rows& rows, const Gpu& gpu) {
  // Several such tiles fit on a multiprocessor, and overlap each other's loads.
  constexpr std::int64_t kTileBytes = 16 << 10;
  const std::int64_t turns = std::min(kTileBytes / (kTeamBlockThreads * rows.length * rows.width),
                                      rows.count / threads_to_fill(gpu));
  ReductionPlan plan{.rows_per_lane = static_cast<int>(std::clamp<std::int64_t>(turns, 1, 32))};
  plan.tiles = ceil_div(rows.count, plan.rows_per_lane * kTeamBlockThreads);
  return plan;
}

}  // namespace

ReductionPlan ReductionPlan::of(const Reduction& input, ReductionWalk walk, int least_pieces,
                                const Gpu& gpu, TileSize tile_size) {
  if (walk == ReductionWalk::staged) return plan_staged(input.rows, gpu);
  if (walk == ReductionWalk::across) return plan_across(input, least_pieces, gpu);
  return plan_along(input, least_pieces, gpu, tile_size);
}

}  // namespace gemcut::cuda
