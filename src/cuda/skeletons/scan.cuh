// The skeleton of an inclusive scan, whatever the operation.
//
// A team of threads walks a piece of a row, a tile at a time. Interleaved rows get teams of one, so
// that neighbouring threads still touch neighbouring elements. Rows too few to fill the GPU are cut
// into pieces, which a first kernel reduces; no block ever waits for another.
//
// An operation has Element, Partial, State, start, take, place and merge as in reduce.cuh, and:
//   follow(earlier, later)     merge, for two Partials or States whose order is known
//   writer(row)                a function of a column and the State of the row up to it
#pragma once

#include "core/reduction.h"
#include "core/scratch.h"
#include "core/tile_size.h"
#include "cuda/queue.cuh"
#include "cuda/teams.cuh"

namespace gemcut::cuda {

template <class Operation>
struct ScanJob {
  Operation operation;
  Rows input;
  int team_bits = 0;
  unsigned tiles = 1;  ///< Blocks that it takes to give each row a team.
  int piece_length = 0;
  typename Operation::State* piece_states = nullptr;  ///< Of all pieces but the last.
};

/// What one team scans. Teams past the last row get no columns, but still take part in their
/// block's barriers.
template <class Element>
struct ScanShare {
  std::int64_t row;
  int piece;
  int member;
  std::int64_t first_column;
  int block_length;
  int length = 0;
  const Element* elements = nullptr;

  template <class Operation>
  __device__ explicit ScanShare(const ScanJob<Operation>& job)
      : row((std::int64_t{blockIdx.x % job.tiles} * kTeamBlockThreads + thread_index()) >>
            job.team_bits),
        piece(static_cast<int>(blockIdx.x / job.tiles)),
        member(thread_index() & ((1 << job.team_bits) - 1)),
        first_column(std::int64_t{piece} * job.piece_length),
        block_length(static_cast<int>(
            min(std::int64_t{job.piece_length}, job.input.length - first_column))) {
    if (row >= job.input.count) return;
    length = block_length;
    elements = job.input.template elements<Element>() + job.input.offset(row) +
               first_column * job.input.step;
  }
};

template <class Operation>
__global__ __launch_bounds__(kTeamBlockThreads) void reduce_scan_pieces(
    const __grid_constant__ ScanJob<Operation> job) {
  using Element = typename Operation::Element;
  await_previous_kernel();
  const ScanShare<Element> share(job);
  auto partial = job.operation.start();
  for_each_loaded<2 * kElementsInFlight>(
      share.member, share.length, 1 << job.team_bits,
      [&](int column) { return __ldg(share.elements + column * job.input.step); },
      [&](Element element, int column) { job.operation.take(partial, element, column); });
  partial = merge_team(job.operation, partial, 1 << job.team_bits);
  if (share.member != 0 || share.length == 0) return;
  job.piece_states[share.piece * job.input.count + share.row] =
      job.operation.place(partial, {share.first_column, 1});
}

/// In a tile, each warp has `Items` successive runs of one column to a lane.
template <class Operation, int Items>
__global__ __launch_bounds__(kTeamBlockThreads) void scan_pieces(
    const __grid_constant__ ScanJob<Operation> job) {
  using Element = typename Operation::Element;
  using Partial = typename Operation::Partial;
  const Operation& operation = job.operation;
  await_previous_kernel();
  const ScanShare<Element> share(job);
  const int team = 1 << job.team_bits;
  const int lanes = min(team, kWarpSize);
  const int lane = share.member & (lanes - 1);
  const int last_lane = lane_index() | (lanes - 1);
  const int warp = share.member / kWarpSize;

  Element elements[Items]{};
  const auto load = [&](int first) {
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      const int column = first + i * lanes;
      if (column < share.length) elements[i] = __ldg(share.elements + column * job.input.step);
    }
  };
  const int start = warp * kWarpSize * Items + lane;
  load(start);

  auto before = operation.place(operation.start(), {0, 0});
  if (share.piece > 0) {
    for_each_loaded<kPacksInFlight>(
        share.member, share.length > 0 ? share.piece : 0, team,
        [&](int piece) { return job.piece_states[piece * job.input.count + share.row]; },
        [&](const auto& state, int /*piece*/) { before = operation.merge(before, state); });
    before = merge_team(operation, before, team);
  }

  // Two sets take turns, so that one barrier a tile is enough.
  __shared__ Partial warp_totals[2][kTeamBlockThreads / kWarpSize];
  const auto write = operation.writer(share.length > 0 ? share.row : 0);
  Partial carry = operation.start();
  for (int tile = 0, turn = 0; tile < share.block_length; tile += team * Items, turn ^= 1) {
    // Columns past the end hold anything, but nothing that is written comes after them.
    const int first = tile + start;
    Partial partials[Items];
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      partials[i] = operation.start();
      operation.take(partials[i], elements[i], first + i * lanes);
    }
    load(first + team * Items);
    for (int distance = 1; distance < lanes; distance *= 2) {
      const int source = lane_index() - distance;
#pragma unroll
      for (Partial& partial : partials) {
        const Partial earlier = shuffle_from(partial, source);
        if (lane >= distance) partial = operation.follow(earlier, partial);
      }
    }
    Partial total = shuffle_from(partials[0], last_lane);
#pragma unroll
    for (int i = 1; i < Items; ++i) {
      const Partial run = shuffle_from(partials[i], last_lane);
      partials[i] = operation.follow(total, partials[i]);
      total = operation.follow(total, run);
    }

    Partial earlier = carry;
    if (team > kWarpSize) {
      if (lane == 0) warp_totals[turn][warp_index()] = total;
      __syncthreads();
      for (int other = 0; other < team / kWarpSize; ++other) {
        if (other == warp) earlier = carry;
        carry = operation.follow(carry, warp_totals[turn][warp_index() - warp + other]);
      }
    } else {
      carry = operation.follow(carry, total);
    }
    const Positions positions{share.first_column, 1};
    const auto ahead = operation.follow(before, operation.place(earlier, positions));
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      const int column = first + i * lanes;
      if (column >= share.length) continue;
      write(share.first_column + column,
            operation.follow(ahead, operation.place(partials[i], positions)));
    }
  }
}

/// `least_pieces` cuts rows that need no cutting, for tests.
template <class Operation>
void scan(const Operation& operation, const Rows& input, bool is_across, int least_pieces,
          Queue& queue, TileSize tile_size = TileSize::usual) {
  constexpr int kItems = 4;
  constexpr int kLeastTiles = 8;
  // These are done in less time than the host needs for a second launch.
  constexpr int kMostUncutTiles = 20;
  // Each member of a team merges a few of the pieces before its own.
  constexpr int kPiecesPerMember = 128;
  const std::int64_t fill = scaled(threads_to_fill(queue.gpu()), inverse(tile_size));
  // Four lanes fill a sector. More than a warp need barriers, which only rows of many tiles or an
  // idle GPU repay.
  const std::int64_t whole_row =
      scaled(std::max(ceil_div(input.length, kItems), std::min<std::int64_t>(input.length, 4)),
             inverse(tile_size));
  const std::int64_t worthwhile = std::max<std::int64_t>(
      {scaled(kWarpSize, inverse(tile_size)), whole_row / kLeastTiles, fill / input.count});
  const int team =
      is_across ? 1 : power_of_two_for(std::min(whole_row, worthwhile), kTeamBlockThreads);
  const int tile_length = team * kItems;

  std::int64_t pieces = 1;
  const std::int64_t tiles_along = ceil_div(input.length, tile_length);
  if (2 * input.count * team < fill && tiles_along > kMostUncutTiles) {
    pieces = std::min(
        {fill / (input.count * team), tiles_along / 2, std::int64_t{kPiecesPerMember} * team});
  }
  pieces = std::max<std::int64_t>(pieces, least_pieces);
  const std::int64_t piece_length =
      std::min(round_up(ceil_div(input.length, pieces), tile_length), kMaxPieceLength);
  pieces = ceil_div(input.length, piece_length);

  const std::int64_t tiles = ceil_div(input.count * team, kTeamBlockThreads);
  ScanJob<Operation> job{.operation = operation,
                         .input = input,
                         .team_bits = log2_of(team),
                         .tiles = static_cast<unsigned>(tiles),
                         .piece_length = static_cast<int>(piece_length)};
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    job.piece_states = cutter.take<typename Operation::State>(input.count * (pieces - 1));
  });
  if (pieces > 1) {
    queue.launch<reduce_scan_pieces<Operation>>(
        {.blocks = tiles * (pieces - 1), .threads = kTeamBlockThreads}, job);
  }
  queue.launch<scan_pieces<Operation, kItems>>(
      {.blocks = tiles * pieces, .threads = kTeamBlockThreads}, job);
}

}  // namespace gemcut::cuda
