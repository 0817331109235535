// The row-wise skeleton for common folds and plain layouts. With both fixed at compile time, a turn
// is few enough instructions to keep up with memory, which the walk of `rows.cu` is not.
//
// A team streams through a row, or a piece of one. To rewrite it, the team goes back from its end,
// which is still in a cache, or holds all of it in shared memory. Along a row, units are aligned
// packs, and the elements before and after those are taken singly.

#include "core/scratch.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/reduce/common_folds.cuh"
#include "cuda/reduce/rewriter.cuh"
#include "cuda/reduce/stream_cutting.cuh"
#include "cuda/reduce/variants.h"
#include "cuda/skeletons/locator.cuh"

namespace gemcut::cuda {
namespace {

using enum RowwiseProblem::Operand;

constexpr int kUnitsAlong = 4;
constexpr int kUnitsAcross = 16;

/// Narrow elements stay packed until they are used, or each would take a register.
template <class T, int Size>
using BitsOf = std::conditional_t<Size == 1, T, uint4>;

struct Stream {
  Recipe recipe;
  Locator<RowwiseProblem::kOperands, std::int64_t> rows;
  std::int64_t row_count;
  int row_size;
  Divisor<int> line_units;
  Offsets<3, int> step;
  Offsets<3, int> line_step;
  DType result_dtype;
  const void* input;
  void* output;
  const void* weight;
  const void* bias;
  void* results;
  void* others;
};

/// What one launch does. With `tallies` it ends by making them, unless some are given. Without,
/// a row's pieces are the blocks of a cluster.
struct Pass {
  int team_bits;
  int piece_units;
  Divisor<int> pieces;
  void* tallies;
  int given_count;
  bool holds;
};

template <class T, int Size>
__device__ __forceinline__ Elements<T, Size> affine_at(const Stream& stream, const void* array,
                                                       std::int64_t offset, float absent) {
  const T* const at = static_cast<const T*>(array) + offset;
  BitsOf<T, Size> bits;
  if (array != nullptr && stream.step[kAffine] == 1) {
    bits = __ldg(reinterpret_cast<const BitsOf<T, Size>*>(at));
  } else {
    const T element = array != nullptr ? *at : static_cast<T>(absent);
    Elements<T, Size> unit;
#pragma unroll
    for (T& each : unit.of) each = element;
    bits = bit_cast<BitsOf<T, Size>>(unit);
  }
  return bit_cast<Elements<T, Size>>(bits);
}

template <Fold Kind, class T, int Size>
__device__ __forceinline__ void rewrite(const Stream& stream, const Rewriter<T>& row,
                                        Elements<T, Size> unit, T* to, std::int64_t affine_offset) {
  const auto change = [&](const auto& of_element) {
#pragma unroll
    for (int i = 0; i < Size; ++i) unit.of[i] = static_cast<T>(of_element(unit.of[i], i));
    *reinterpret_cast<BitsOf<T, Size>*>(to) = bit_cast<BitsOf<T, Size>>(unit);
  };
  if (Kind == Fold::exponentials && exponentiates(stream.recipe.finish))
    return change([&](T x, int) { return row.scaled(exp_for<T>(row.gap_of(x))); });
  if (Kind == Fold::exponentials) return change([&](T x, int) { return row.shifted(x); });
  const auto standardized = [&](T x, int /*i*/) {
    return row.template standardized<has_center(Kind)>(x);
  };
  if (stream.weight == nullptr && stream.bias == nullptr) return change(standardized);
  const auto weights = affine_at<T, Size>(stream, stream.weight, affine_offset, 1);
  const auto biases = affine_at<T, Size>(stream, stream.bias, affine_offset, -0.0F);
  change([&](T x, int i) {
    return fma(standardized(x, i), static_cast<float>(weights.of[i]),
               static_cast<float>(biases.of[i]));
  });
}

template <class T, Fold Kind, bool LiesAcross>
__global__ __launch_bounds__(
    LiesAcross ? kTeamBlockThreads : kMaxBlockThreads,
    LiesAcross ? 4 : 1) void stream_pieces(const __grid_constant__ Stream stream, const Pass pass) {
  using Real = LanesFor<T>;
  constexpr int kSize = LiesAcross ? 1 : kPackSize<T>;
  constexpr int kUnits = LiesAcross ? kUnitsAcross : kUnitsAlong;
  constexpr Recipe kRecipe{.fold = Kind};
  const int team = 1 << pass.team_bits;
  const Seat seat = seat_in_block<LiesAcross>(pass.team_bits);
  // Start with what the previous launch read last, which is still in the L2 cache.
  int block = static_cast<int>(pass.given_count > 0 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  const int piece = pass.pieces.divide(block);
  const std::int64_t own_row = std::int64_t{block} * (blockDim.x >> pass.team_bits) + seat.team;
  const std::int64_t row = min(own_row, stream.row_count - 1);
  const T* const input = static_cast<const T*>(stream.input) + stream.rows.place_of(row)[kInput];

  const int head = LiesAcross ? 0 : elements_before_pack(input, stream.row_size);
  const int unit_count = (stream.row_size - head) / kSize;
  const int edge_count = piece == 0 ? stream.row_size - unit_count * kSize : 0;
  const auto edge_at = [&](int edge) { return edge < head ? edge : edge + unit_count * kSize; };
  const auto offset_of = [&](int unit, int operand) {
    // Unsigned, since it may wrap for a unit past the end.
    const unsigned step = LiesAcross || operand == kAffine ? stream.step[operand] : 1;
    if (LiesAcross) return static_cast<int>(unit * step);
    const int along = head + stream.line_units.divide(unit) * kSize;
    return static_cast<int>(unit * static_cast<unsigned>(stream.line_step[operand]) + along * step);
  };
  const int begin = piece * pass.piece_units + seat.member;
  const int end = min(unit_count, (piece + 1) * pass.piece_units);
  // A thread reads only the packs that it copied, so it needs no barrier.
  const bool holds = !LiesAcross && Kind != Fold::sum && pass.holds;
  const auto held_at = [&](int unit) {
    return reinterpret_cast<BitsOf<T, kSize>*>(dynamic_shared_memory()) +
           (((unit - begin) >> pass.team_bits) * static_cast<int>(blockDim.x) + thread_index());
  };
  const auto load = [&](int first, BitsOf<T, kSize>(&turn)[kUnits]) {
    if (holds) {
#pragma unroll
      for (int i = 0; i < kUnits; ++i)
        turn[i] = i * team < end - first ? *held_at(first + i * team) : BitsOf<T, kSize>{};
      return;
    }
    const T* next = input + offset_of(first, kInput);
#pragma unroll
    for (int i = 0; i < kUnits; ++i, next += std::int64_t{team} * stream.step[kInput]) {
      const T* const at = LiesAcross ? next : input + offset_of(first + i * team, kInput);
      turn[i] = i * team < end - first ? __ldg(reinterpret_cast<const BitsOf<T, kSize>*>(at))
                                       : BitsOf<T, kSize>{};
    }
  };

  await_previous_kernel();
  if (holds) {
#pragma unroll 2
    for (int unit = begin; unit < end; unit += team)
      copy_async(held_at(unit),
                 reinterpret_cast<const BitsOf<T, kSize>*>(input + offset_of(unit, kInput)));
    await_copies();
  }
  Tally<Real> tally = empty_tally<Real>(Kind);
  auto* const tallies = static_cast<Tally<Real>*>(pass.tallies);
#pragma unroll 1
  for (int first = begin; first < end && pass.given_count == 0; first += team * kUnits) {
    BitsOf<T, kSize> turn[kUnits];
    load(first, turn);
    Elements<T, kSize> units[kUnits];
    int counts[kUnits];
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      units[i] = bit_cast<Elements<T, kSize>>(turn[i]);
      counts[i] = i * team < end - first ? kSize : 0;
    }
    tally = merged(Kind, tally, tally_of<Real>(kRecipe, units, counts));
  }
#pragma unroll 1
  for (int i = seat.member; i < (pass.given_count > 0 ? pass.given_count : edge_count); i += team) {
    tally = merged(Kind, tally,
                   pass.given_count > 0 ? tallies[row * pass.given_count + i]
                                        : tally_of_one<Real>(Kind, input[edge_at(i)]));
  }
  tally = tally_of_team<T, LiesAcross>(Kind, tally, team);
  if (!LiesAcross && tallies == nullptr && pass.pieces.size() > 1)
    tally = tally_of_cluster<T>(Kind, tally, pass.pieces.size());
  if (own_row != row || (seat.member > 0 && stream.output == nullptr)) return;
  if (tallies != nullptr && pass.given_count == 0) {
    if (seat.member == 0) tallies[row * pass.pieces.size() + piece] = tally;
    return;
  }

  const auto start = stream.rows.place_of(row);  // Again, to spare registers until now.
  const auto outcome = outcome_for<Kind>(stream.recipe, tally.folded, stream.row_size);
  if (seat.member == 0 && piece == 0) {
    if (stream.results != nullptr)
      store_number(stream.results, stream.result_dtype, start[kResult],
                   Kind == Fold::moments ? result_to_keep(stream.recipe, tally.folded,
                                                          stream.row_size, outcome.result)
                                         : outcome.result);
    if (stream.others != nullptr)
      store_number(stream.others, stream.result_dtype, start[kResult], outcome.other);
  }
  if (Kind == Fold::sum || stream.output == nullptr) return;

  const Rewriter<T> rewriter(outcome);
  T* const output = static_cast<T*>(stream.output) + start[kOutput];
#pragma unroll 1
  for (int first = begin + ((end - 1 - begin) & -(team * kUnits)); first >= begin;
       first -= team * kUnits) {
    BitsOf<T, kSize> turn[kUnits];
    load(first, turn);
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const int unit = first + i * team;
      if (unit >= end) break;
      rewrite<Kind>(stream, rewriter, bit_cast<Elements<T, kSize>>(turn[i]),
                    output + offset_of(unit, kOutput), start[kAffine] + offset_of(unit, kAffine));
    }
  }
#pragma unroll 1
  for (int i = seat.member; i < edge_count; i += team) {
    const int at = edge_at(i);
    rewrite<Kind>(stream, rewriter, Elements<T, 1>{input[at]}, output + at,
                  start[kAffine] + at * stream.step[kAffine]);
  }
}

template <class T, Fold Kind>
void launch(const RowwiseProblem& problem, bool lies_across, Cuts cuts, Queue& queue) {
  const int unit_size = lies_across ? 1 : kPackSize<T>;
  const Loop<3> lines = problem.elements.without(0).narrowed<3>();
  const auto& line = problem.elements.axes[0];
  const Stream stream{
      .recipe = problem.recipe,
      .rows = Locator<RowwiseProblem::kOperands, std::int64_t>(problem.rows),
      .row_count = problem.rows.count,
      .row_size = static_cast<int>(problem.elements.count),
      .line_units = Divisor<int>(ceil_div(line.size, unit_size)),
      .step = narrowed<int>(Offsets<3>{line.step[kInput], line.step[kOutput], line.step[kAffine]}),
      .line_step = narrowed<int>(lines.axes[0].step),
      .result_dtype = problem.result_dtype,
      .input = problem.input,
      .output = problem.output,
      .weight = problem.weight,
      .bias = problem.bias,
      .results = problem.results,
      .others = problem.others};
  const StreamCutting cutting = stream_cutting(problem, ceil_div(problem.elements.count, unit_size),
                                               lies_across, cuts, queue.gpu());
  const auto [team, pieces, piece_units, is_clustered, holds] = cutting;
  const auto run = [&](bool is_across, int members, int parts, Pass pass) {
    const int threads = std::max(members, kTeamBlockThreads);
    const Grid grid{ceil_div(stream.row_count, threads / members) * parts, threads,
                    holds ? cutting.held_bytes() : 0, is_clustered ? parts : 1};
    pass.team_bits = log2_of(members);
    pass.pieces = Divisor<int>(parts);
    is_across ? queue.launch<stream_pieces<T, Kind, true>>(grid, stream, pass)
              : queue.launch<stream_pieces<T, Kind, false>>(grid, stream, pass);
  };
  if (pieces == 1 || is_clustered)
    return run(lies_across, team, pieces, {.piece_units = piece_units, .holds = holds});

  void* tallies = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    tallies = cutter.take<Tally<LanesFor<T>>>(stream.row_count * pieces);
  });
  run(lies_across, team, pieces, {.piece_units = piece_units, .tallies = tallies});
  if (problem.output == nullptr)
    return run(false, power_of_two_for(ceil_div(pieces, 2), kMaxBlockThreads), 1,
               {.tallies = tallies, .given_count = pieces});
  run(lies_across, team, pieces,
      {.piece_units = piece_units, .tallies = tallies, .given_count = pieces});
}

}  // namespace

void stream_rows(const RowwiseProblem& problem, bool walks_across, Cuts cuts,
                 const Context& context) {
  Queue queue(problem.device.index, context);
  with_common_fold(
      problem, [&]<class T, Fold Kind> { launch<T, Kind>(problem, walks_across, cuts, queue); });
}

}  // namespace gemcut::cuda
