// Chooses the teams, tiles and pieces of a reduction.

#include "cuda/reduce.cuh"

namespace gemcut::cuda {
namespace {

/// A block that reads less than this is done before a second launch could begin.
#define kUncutBlockBytes (knob("UNCUT", 640) << 10)
/// A piece's start and end cost as much as this many loads by each of its threads.
#define kLeastLoadsPerThread knob("LEAST", 8)
/// Waves of blocks: with more, the last one leaves less of the GPU idle.
#define kWaves knob("WAVES", 4)

/// How many pieces to cut each row into, if uncut rows would keep `threads` threads busy.
std::int64_t wanted_pieces(std::int64_t threads, std::int64_t loads_per_thread, const Gpu& gpu) {
  if (4 * threads >= 3 * threads_to_fill(gpu)) return 1;
  return std::clamp<std::int64_t>(loads_per_thread / kLeastLoadsPerThread, 1,
                                  kWaves * threads_to_fill(gpu) / threads);
}

ReductionPlan plan_along(const Reduction& input, int least_pieces, const Gpu& gpu) {
  const Rows& rows = input.rows;
  const int pack_size = rows.step == 1 ? kPackBytes / rows.width : 1;
  const std::int64_t segment_loads = ceil_div(rows.length, pack_size);
  const std::int64_t row_loads = segment_loads * input.segments.count;

  // Eight lanes fill a cache line. More are worth their merging only if each has work enough, or
  // the GPU would be idle.
  const auto lanes_for = [&](std::int64_t loads) {
    return std::max(std::min<std::int64_t>(ceil_div(loads, loads <= 4 ? 2 : 4), 8),
                    loads / knob("LOADS", 16));
  };
  const std::int64_t to_fill =
      std::min(threads_to_fill(gpu) / (2 * rows.count) + 1, ceil_div(row_loads, 2));
  ReductionPlan plan;
  plan.team = std::max(power_of_two_for(lanes_for(row_loads), kTeamBlockThreads),
                       power_of_two_for(to_fill, kMaxBlockThreads));
  std::int64_t pieces = 1;
  if (row_loads * kPackBytes > kUncutBlockBytes &&
      4 * rows.count * plan.team < 3 * threads_to_fill(gpu)) {
    plan.team = kTeamBlockThreads;
    pieces = wanted_pieces(rows.count * plan.team, row_loads / plan.team, gpu);
  }
  plan.lanes = power_of_two_for(
      std::max(lanes_for(segment_loads), ceil_div<std::int64_t>(plan.team, input.segments.count)),
      plan.team);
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
  const auto is_whole = [&](const Rows::Batch& batch) { return batch.stride % size == 0; };
  return bytes_past_pack(rows.data) == 0 && rows.batches[0].stride == 1 &&
         rows.batches[0].size % size == 0 && rows.step % size == 0 &&
         std::all_of(rows.batches + 1, rows.batches + rows.batch_rank, is_whole) &&
         (input.segments.count == 1 ||
          std::all_of(input.segments.batches, input.segments.batches + input.segments.batch_rank,
                      is_whole));
}

ReductionPlan plan_across(const Reduction& input, int least_pieces, const Gpu& gpu) {
  const Rows& rows = input.rows;
  ReductionPlan plan{.rows_per_lane = has_packs_across(input) ? kPackBytes / rows.width : 1};
  const std::int64_t all_lanes = rows.count / plan.rows_per_lane;

  // Slices make work for idle threads, and keep a warp's loads together where few rows are.
  const int least_lanes = power_of_two_for(rows.batches[0].size / plan.rows_per_lane,
                                           plan.rows_per_lane == 1 ? kWarpSize : knob("LANES", 16));
  const std::int64_t to_fill = kWaves * threads_to_fill(gpu) / all_lanes;
  const int slices = std::min(
      power_of_two_for(
          std::min(std::max<std::int64_t>(to_fill, least_lanes < 8 ? kWarpSize / least_lanes : 1),
                   rows.length / kLeastLoadsPerThread),
          kTeamBlockThreads),
      kTeamBlockThreads / least_lanes);
  plan.lanes = kTeamBlockThreads / slices;
  plan.tiles = ceil_div(all_lanes, plan.lanes);
  const std::int64_t loads = input.row_size() / slices;
  // A thread's loads wait for each other, so here time goes by their number, not their bytes.
  const bool is_brief = loads <= knob("BRIEF", 32);
  const std::int64_t pieces =
      is_brief ? 1 : wanted_pieces(plan.tiles * kTeamBlockThreads, loads, gpu);
  plan.pieces = Pieces::of(input, std::max<std::int64_t>(pieces, least_pieces), 1, slices);
  return plan;
}

ReductionPlan plan_staged(const Rows& rows, const Gpu& gpu) {
  // Several such tiles fit on a multiprocessor, and overlap each other's loads.
  const std::int64_t kTileBytes = knob("TILE", 24) << 10;
  const std::int64_t turns = std::min(kTileBytes / (kTeamBlockThreads * rows.length * rows.width),
                                      rows.count / threads_to_fill(gpu));
  ReductionPlan plan{.rows_per_lane = static_cast<int>(std::clamp<std::int64_t>(turns, 1, 16))};
  plan.tiles = ceil_div(rows.count, plan.rows_per_lane * kTeamBlockThreads);
  return plan;
}

}  // namespace

ReductionPlan ReductionPlan::of(const Reduction& input, ReductionWalk walk, int least_pieces,
                                const Gpu& gpu) {
  if (walk == ReductionWalk::staged) return plan_staged(input.rows, gpu);
  return (walk == ReductionWalk::along ? plan_along : plan_across)(input, least_pieces, gpu);
}

}  // namespace gemcut::cuda
