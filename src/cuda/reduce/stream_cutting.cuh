// How the streaming kernels share rows out among teams of threads.
#pragma once

#include "cuda/pack.cuh"
#include "cuda/reduce/variants.h"
#include "cuda/teams.cuh"

namespace gemcut::cuda {

struct StreamCutting {
  int team;
  int pieces;
  int piece_units;
  /// If so, each piece has a block, and one launch does it all.
  bool is_clustered = false;
  /// Whether a team copies its piece to shared memory, and so reads it only once.
  bool holds = false;

  /// Into at most `pieces`.
  static StreamCutting evenly(std::int64_t units, int team, std::int64_t pieces) {
    const std::int64_t each = round_up(ceil_div(units, pieces), team);
    return {team, static_cast<int>(ceil_div(units, each)), static_cast<int>(each)};
  }

  [[nodiscard]] std::size_t held_bytes() const {
    return std::size_t{kPackBytes} * piece_units * std::max(kTeamBlockThreads / team, 1);
  }

  [[nodiscard]] StreamCutting clustered() const { return {team, pieces, piece_units, true}; }

  /// Also clustered. A piece that doesn't fit is not held.
  [[nodiscard]] StreamCutting held(const Gpu& gpu) const {
    return {team, pieces, piece_units, true, gpu.has_shared(held_bytes())};
  }
};

/// Needs nothing but the caches, and a second launch if it has pieces.
inline StreamCutting plain_cutting(const RowwiseProblem& problem, std::int64_t units,
                                   bool lies_across) {
  constexpr std::int64_t kThreadsToFill = 1 << 19;
  const std::int64_t rows = problem.rows.count;
  const bool is_rewrite = problem.output != nullptr;
  // More elements for each thread spread the cost of a row's result, as long as enough threads
  // remain.
  const std::int64_t share = lies_across ? 32 : std::clamp<std::int64_t>(rows * units >> 16, 2, 8);
  const auto cut = [&](int team, std::int64_t most_pieces) {
    return StreamCutting::evenly(
        units, team,
        std::clamp<std::int64_t>(kThreadsToFill / (rows * team), 1,
                                 std::min(ceil_div(units, team * share), most_pieces)));
  };
  // Each piece of a rewrite merges all of its row's tallies.
  if (lies_across)
    return cut(power_of_two_for(ceil_div(units, share), kTeamBlockThreads / kWarpSize),
               is_rewrite ? 32 : 256);
  // Neighbours fill each other's sectors.
  const int team =
      power_of_two_for(std::max(ceil_div(units, share), std::min<std::int64_t>(units / 2, 4)),
                       is_rewrite ? kMaxBlockThreads : kTeamBlockThreads);
  // Pieces cost another launch, and a rewrite then no longer finds its row in the caches.
  if (units <= 2 * team * share || (is_rewrite && rows >= 96 && units <= 1 << 15))
    return StreamCutting::evenly(units, team, 1);
  return cut(kTeamBlockThreads, 2048);
}

/// For a rewrite of more than the caches keep. A multiprocessor should have three blocks or more,
/// so that some load while others compute.
inline StreamCutting holding_cutting(std::int64_t units, int plain_team, const Gpu& gpu) {
  const auto room = static_cast<std::int64_t>(gpu.shared_bytes) * 2 / (7 * kPackBytes);
  const int pieces =
      power_of_two_for(ceil_div(units, room), gpu.has_clusters ? kMaxClusterBlocks : 1);
  const int team = ceil_div(units, pieces) > room * 5 / 4 ? 2 * kTeamBlockThreads
                                                          : std::min(plain_team, kTeamBlockThreads);
  return StreamCutting::evenly(units, team, pieces).held(gpu);
}

/// `units` are a row's packs, or its elements if it lies across.
inline StreamCutting stream_cutting(const RowwiseProblem& problem, std::int64_t units,
                                    bool lies_across, Cuts cuts, const Gpu& gpu) {
  if (cuts == Cuts::launches) return StreamCutting::evenly(units, 2, 3);
  if (cuts == Cuts::clusters) {
    const bool has_pieces = gpu.has_clusters && units > kTeamBlockThreads;
    return StreamCutting::evenly(units, has_pieces ? kTeamBlockThreads : 2, has_pieces ? 5 : 1)
        .held(gpu);
  }
  const StreamCutting plain = plain_cutting(problem, units, lies_across);
  if (lies_across) return plain;
  const std::int64_t rows = problem.rows.count;
  const bool is_rewrite = problem.output != nullptr;
  const std::int64_t bytes = rows * units * kPackBytes;
  if (is_rewrite && units >= 64 && rows >= 96 && bytes >= 32 << 20) {
    const StreamCutting holding = holding_cutting(units, plain.team, gpu);
    if (holding.holds && (gpu.has_clusters || holding.team <= kTeamBlockThreads)) return holding;
  }
  // One launch is quicker than two, for as long as the host is what limits them.
  const std::int64_t most_blocks = 3 * gpu.multiprocessors / 2;
  if (plain.pieces == 1 || !gpu.has_clusters || rows > most_blocks) return plain;
  const int blocks = power_of_two_for(most_blocks / (2 * rows) + 1, kMaxClusterBlocks);
  const bool is_brief = units <= std::min(blocks << 14, is_rewrite ? 40'000 : 1 << 16) &&
                        (bytes <= 12 << 20 || blocks <= 2);
  return is_brief ? StreamCutting::evenly(units, 2 * kTeamBlockThreads, blocks).clustered() : plain;
}

}  // namespace gemcut::cuda
