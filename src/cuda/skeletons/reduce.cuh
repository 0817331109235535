// The skeleton of a reduction: how threads walk the rows, whatever the operation.
//
// Rows too few to fill the GPU are cut into pieces, whose states are merged within a cluster of
// blocks if one can hold the row, and otherwise by a second kernel.
//
// An operation has these members:
//   Element                         the unsigned type of the input's width
//   Partial, start()                the result of some columns of one piece
//   take(partial, element, column)  adds a column that comes after those it has
//   take(partials, pack, column)    the same for one column of successive rows
//   Sweep, start_sweep(), take(sweep, pack, column), end(sweep)
//                                   the same for whole packs, ending in a Partial
//   State, place(partial, positions)
//                                   the result of any elements of one row
//   merge(a, b)                     of two Partials or two States, in either order
//   write(row, state)
#pragma once

#include "core/reduction.h"
#include "core/scratch.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/reduction_walk.h"
#include "cuda/teams.cuh"

namespace gemcut::cuda {

/// How one row is cut: each piece is a range of columns in every `segment_parts`-th segment.
struct Pieces {
  int column_parts = 1;
  int segment_parts = 1;
  int length = 0;

  /// About `wanted` pieces, of at least `least_segments` segments, cut at multiples of `grain`.
  static Pieces of(const Reduction& input, std::int64_t wanted, int least_segments, int grain) {
    const std::int64_t columns = input.rows.length;
    const std::int64_t segment_parts =
        std::clamp<std::int64_t>(input.segments.count / least_segments, 1, wanted);
    const std::int64_t length =
        std::min(round_up(ceil_div(columns, wanted / segment_parts), grain), kMaxPieceLength);
    return {.column_parts = static_cast<int>(ceil_div(columns, length)),
            .segment_parts = static_cast<int>(segment_parts),
            .length = static_cast<int>(length)};
  }

  [[nodiscard]] GEMCUT_PORTABLE int count() const { return column_parts * segment_parts; }
};

/// One block's share: a piece of each row of one tile.
struct Share {
  std::int64_t tile;
  int piece = 0;
  int segment_part = 0;
  std::int64_t first_column = 0;
  int length;

  /// Neighbouring blocks take neighbouring memory: one row's pieces, or else one piece's tiles.
  __device__ Share(const Reduction& input, const Pieces& pieces, bool is_along) : tile(blockIdx.x) {
    if (pieces.count() > 1) {
      const unsigned run = is_along ? pieces.count() : gridDim.x / pieces.count();
      tile = is_along ? blockIdx.x / run : blockIdx.x % run;
      piece = static_cast<int>(is_along ? blockIdx.x % run : blockIdx.x / run);
      segment_part = piece / pieces.column_parts;
      first_column = std::int64_t{piece % pieces.column_parts} * pieces.length;
    }
    length = static_cast<int>(min(std::int64_t{pieces.length}, input.rows.length - first_column));
  }
};

/// What every kernel is given.
template <class Operation>
struct ReductionJob {
  using Element = typename Operation::Element;
  using State = typename Operation::State;

  Operation operation;
  Reduction input;
  Pieces pieces;
  State* piece_states = nullptr;

  __device__ State nothing() const { return operation.place(operation.start(), {0, 0}); }

  __device__ void deliver(std::int64_t row, int piece, const State& state) const {
    if (piece_states == nullptr) return operation.write(row, state);
    piece_states[row * pieces.count() + piece] = state;
  }
};

/// One lane's share of a run. Whole packs are loaded between an unaligned head and tail.
template <bool IsContiguous, class Operation, class Element>
__device__ __forceinline__ auto reduce_run(const Operation& operation, const Element* run,
                                           int length, std::int64_t step, int lane, int lanes) {
  constexpr int kSize = kPackSize<Element>;
  auto singles = operation.start();
  const auto take = [&](Element element, int column) { operation.take(singles, element, column); };
  if (!IsContiguous) {
    for_each_loaded<kElementsInFlight>(
        lane, length, lanes, [&](int column) { return __ldg(run + column * step); }, take);
    return singles;
  }
  const int head = elements_before_pack(run, length);
  const int packs = (length - head) / kSize;
  auto sweep = operation.start_sweep();
  for_each_loaded<kPacksInFlight>(
      lane, packs, lanes, [&](int i) { return Pack<Element>::load(run + head + i * kSize); },
      [&](const Pack<Element>& pack, int i) { operation.take(sweep, pack, head + i * kSize); });
  const auto partial = operation.end(sweep);
  if (packs * kSize == length) return partial;
  const auto column = [&](int i) { return i < head ? i : i + packs * kSize; };
  for_each_loaded<kPacksInFlight>(
      lane, length - packs * kSize, lanes, [&](int i) { return __ldg(run + column(i)); },
      [&](Element element, int i) { take(element, column(i)); });
  return operation.merge(partial, singles);
}

/// Merges the states of a cluster's blocks into that of its first thread.
template <class Operation, class State>
__device__ State merge_cluster(const Operation& operation, State state, int block, int blocks) {
  __shared__ State of_block;
  if (thread_index() == 0) of_block = state;
  sync_cluster();
  if (block == 0 && warp_index() == 0) {
    state = lane_index() < blocks ? *in_cluster_block(&of_block, lane_index())
                                  : operation.place(operation.start(), {0, 0});
    state = merge_lanes(operation, state, kMaxClusterBlocks);
  }
  sync_cluster();
  return state;
}

/// What a kernel knows of its rows. The more, the more registers are left for loads in flight.
enum class RowForm : std::uint8_t { one_run, contiguous_segments, any };

/// A team is one or more groups, each of which takes a segment at a time.
template <class Operation, RowForm Form>
__global__ __launch_bounds__(kMaxBlockThreads) void reduce_along(
    const __grid_constant__ ReductionJob<Operation> job, int team_bits, int group_bits) {
  const auto& [operation, input, pieces, piece_states] = job;
  await_previous_kernel();
  const Share share(input, pieces, true);
  const std::int64_t row = share.tile * (blockDim.x >> team_bits) + (thread_index() >> team_bits);
  const int member = thread_index() & ((1 << team_bits) - 1);

  auto state = job.nothing();
  if (row < input.rows.count) {
    const auto* const piece = input.rows.template elements<typename Operation::Element>() +
                              input.rows.offset(row) + share.first_column * input.rows.step;
    if constexpr (Form == RowForm::one_run) {
      state = operation.place(
          reduce_run<true>(operation, piece, share.length, 1, member, 1 << team_bits),
          {share.first_column * input.positions.step, input.positions.step});
    } else {
      const int groups = 1 << (team_bits - group_bits);
      for (std::int64_t segment = share.segment_part * groups + (member >> group_bits);
           segment < input.segments.count; segment += pieces.segment_parts * groups) {
        const auto partial = reduce_run<Form == RowForm::contiguous_segments>(
            operation, piece + input.segments.offset(segment), share.length, input.rows.step,
            member & ((1 << group_bits) - 1), 1 << group_bits);
        state = operation.merge(
            state, operation.place(partial, input.positions_from(segment, share.first_column)));
      }
    }
  }
  state = merge_team(operation, state, 1 << team_bits);
  if (pieces.count() > 1 && piece_states == nullptr) {
    state = merge_cluster(operation, state, share.piece, pieces.count());
    if (share.piece != 0) return;
  }
  if (member == 0 && row < input.rows.count) job.deliver(row, share.piece, state);
}

/// Odd, so that a warp reads the partials of successive rows from different banks.
inline constexpr int kPartialPitch = kTeamBlockThreads + 1;

/// A block is slices of lanes. A lane takes `Size` rows, and the slices take turns at columns.
template <class Operation, int Size>
__global__ __launch_bounds__(kTeamBlockThreads) void reduce_across(
    const __grid_constant__ ReductionJob<Operation> job, int lane_bits) {
  using Element = typename Operation::Element;
  using Partial = typename Operation::Partial;
  const Operation& operation = job.operation;
  const Reduction& input = job.input;
  await_previous_kernel();
  const Share share(input, job.pieces, false);
  const int lanes = 1 << lane_bits;
  const std::int64_t first_row = share.tile * lanes * Size;
  const std::int64_t row = first_row + (thread_index() & (lanes - 1)) * Size;

  Partial partials[Size];
#pragma unroll
  for (Partial& partial : partials) partial = operation.start();
  if (row < input.rows.count) {
    const std::int64_t step = input.rows.step;
    const Element* const piece =
        input.rows.elements<Element>() + input.rows.offset(row) + share.first_column * step;
    const int slice = thread_index() >> lane_bits;
    const int slices = kTeamBlockThreads >> lane_bits;
    for (std::int64_t segment = share.segment_part; segment < input.segments.count;
         segment += job.pieces.segment_parts) {
      const Element* const run = piece + input.segments.offset(segment);
      if constexpr (Size == 1) {
        for_each_loaded<kElementsInFlight>(
            slice, share.length, slices, [&](int column) { return __ldg(run + column * step); },
            [&](Element element, int column) { operation.take(partials[0], element, column); });
      } else {
        for_each_loaded<kPacksInFlight>(
            slice, share.length, slices,
            [&](int column) { return Pack<Element>::load(run + column * step); },
            [&](const Pack<Element>& pack, int column) { operation.take(partials, pack, column); });
      }
    }
  }

  auto* const shared = reinterpret_cast<Partial*>(dynamic_shared_memory());
#pragma unroll
  for (int i = 0; i < Size; ++i) shared[i * kPartialPitch + thread_index()] = partials[i];
  __syncthreads();
  for (int bits = bit_width(kTeamBlockThreads) - 2; bits >= lane_bits; --bits) {
    for (int item = thread_index(); item < Size << bits; item += kTeamBlockThreads) {
      Partial* const own = shared + (item >> bits) * kPartialPitch + (item & ((1 << bits) - 1));
      *own = operation.merge(*own, own[1 << bits]);
    }
    __syncthreads();
  }
  const Positions positions = input.positions_from(0, share.first_column);
  for (int i = thread_index(); i < lanes * Size && first_row + i < input.rows.count;
       i += kTeamBlockThreads) {
    job.deliver(first_row + i, share.piece,
                operation.place(shared[i % Size * kPartialPitch + i / Size], positions));
  }
}

template <class Operation>
__global__ __launch_bounds__(kTeamBlockThreads) void reduce_staged(
    const __grid_constant__ ReductionJob<Operation> job, int tile_rows) {
  using Element = typename Operation::Element;
  constexpr int kSize = kPackSize<Element>;
  const Rows& rows = job.input.rows;
  await_previous_kernel();
  const auto length = static_cast<int>(rows.length);
  const std::int64_t first_row = std::int64_t{blockIdx.x} * tile_rows;
  const auto count = static_cast<int>(min(std::int64_t{tile_rows}, rows.count - first_row));
  const int size = count * length;

  // The tile is as unaligned as its source, so that packs stay packs.
  const Element* const source = rows.elements<Element>() + first_row * length;
  auto* const tile = reinterpret_cast<Element*>(dynamic_shared_memory() + bytes_past_pack(source));
  const int head = elements_before_pack(source, size);
  const int tail = head + (size - head) / kSize * kSize;
  for (int i = head + thread_index() * kSize; i < tail; i += kTeamBlockThreads * kSize) {
    copy_async(reinterpret_cast<uint4*>(tile + i), reinterpret_cast<const uint4*>(source + i));
  }
  if (const int i = thread_index() < head ? thread_index() : thread_index() - head + tail;
      i < size) {
    tile[i] = source[i];
  }
  await_copies();
  __syncthreads();

  for (int row = thread_index(); row < count; row += kTeamBlockThreads) {
    auto partial = job.operation.start();
#pragma unroll 2
    for (int column = 0; column < length; ++column) {
      job.operation.take(partial, tile[row * length + column], column);
    }
    job.operation.write(first_row + row,
                        job.operation.place(partial, {0, job.input.positions.step}));
  }
}

template <class Operation>
__global__ __launch_bounds__(kTeamBlockThreads) void merge_pieces(
    const __grid_constant__ ReductionJob<Operation> job, int team_bits) {
  await_previous_kernel();
  const std::int64_t row = thread_in_grid() >> team_bits;
  const int member = thread_index() & ((1 << team_bits) - 1);
  const int count = row < job.input.rows.count ? job.pieces.count() : 0;
  auto state = job.nothing();
  for_each_loaded<kPacksInFlight>(
      member, count, 1 << team_bits,
      [&](int piece) { return job.piece_states[row * count + piece]; },
      [&](const auto& other, int /*piece*/) { state = job.operation.merge(state, other); });
  state = merge_team(job.operation, state, 1 << team_bits);
  if (member == 0 && count > 0) job.operation.write(row, state);
}

/// The shape of a launch, which depends on the rows alone.
struct ReductionPlan {
  Pieces pieces;
  std::int64_t tiles = 1;
  bool is_clustered = false;  ///< Along: the blocks of one row are a cluster.
  int threads = kTeamBlockThreads;
  int team = 1;           ///< Along: the threads of one row.
  int lanes = 1;          ///< Along: the threads of one segment. Across: those of one column.
  int rows_per_lane = 1;  ///< Across: one, or a pack. Staged: how many a thread takes in turn.

  /// `least_pieces` cuts rows that need no cutting, for tests.
  static ReductionPlan of(const Reduction& input, ReductionWalk walk, int least_pieces,
                          const Gpu& gpu, TileSize tile_size);
};

template <class Operation>
void reduce(const Operation& operation, const Reduction& input, ReductionWalk walk,
            int least_pieces, Queue& queue, TileSize tile_size = TileSize::usual) {
  const ReductionPlan plan = ReductionPlan::of(input, walk, least_pieces, queue.gpu(), tile_size);
  const int pieces = plan.pieces.count();
  const bool needs_merging = pieces > 1 && !plan.is_clustered;
  ReductionJob<Operation> job{.operation = operation, .input = input, .pieces = plan.pieces};
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    job.piece_states =
        cutter.take<typename Operation::State>(needs_merging ? input.rows.count * pieces : 0);
  });

  Grid grid{.blocks = plan.tiles * pieces,
            .threads = plan.threads,
            .cluster_blocks = plan.is_clustered ? pieces : 1};
  if (walk == ReductionWalk::along) {
    const int team_bits = log2_of(plan.team);
    const int group_bits = log2_of(plan.lanes);
    if (input.rows.step != 1) {
      queue.launch<reduce_along<Operation, RowForm::any>>(grid, job, team_bits, group_bits);
    } else if (input.segments.count > 1) {
      queue.launch<reduce_along<Operation, RowForm::contiguous_segments>>(grid, job, team_bits,
                                                                          group_bits);
    } else {
      queue.launch<reduce_along<Operation, RowForm::one_run>>(grid, job, team_bits, group_bits);
    }
  } else if (walk == ReductionWalk::staged) {
    const int tile_rows = plan.rows_per_lane * kTeamBlockThreads;
    grid.shared_bytes = tile_rows * input.rows.length * input.rows.width + kPackBytes;
    queue.launch<reduce_staged<Operation>>(grid, job, tile_rows);
  } else {
    constexpr int kSize = kPackSize<typename Operation::Element>;
    grid.shared_bytes = plan.rows_per_lane * kPartialPitch * sizeof(typename Operation::Partial);
    if (plan.rows_per_lane == 1) {
      queue.launch<reduce_across<Operation, 1>>(grid, job, log2_of(plan.lanes));
    } else {
      queue.launch<reduce_across<Operation, kSize>>(grid, job, log2_of(plan.lanes));
    }
  }
  if (!needs_merging) return;
  const int team = power_of_two_for(pieces / kPacksInFlight, kTeamBlockThreads);
  queue.launch<merge_pieces<Operation>>(
      {.blocks = ceil_div(input.rows.count * team, kTeamBlockThreads),
       .threads = kTeamBlockThreads},
      job, log2_of(team));
}

}  // namespace gemcut::cuda
