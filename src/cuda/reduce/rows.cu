// The row-wise skeleton for any problem. A team of threads keeps a row in its registers, so the row
// is read once, even if it is rewritten. A longer row is cut into pieces, whose tallies a second
// launch merges.
//
// Along a row, a thread's units are packs of 16 bytes, wherever those lie in memory, and the teams
// and pieces of an invariant problem follow from the row's sizes. Across rows they are elements.

#include "core/scratch.h"
#include "cuda/pack.cuh"
#include "cuda/queue.cuh"
#include "cuda/reduce/rewriter.cuh"
#include "cuda/reduce/tally.cuh"
#include "cuda/reduce/variants.h"
#include "cuda/skeletons/locator.cuh"

namespace gemcut::cuda {
namespace {

using enum RowwiseProblem::Operand;

constexpr int kUnitsAlong = 4;
constexpr int kUnitsAcross = 16;

/// What one launch does.
struct Pass {
  int team_bits;
  int turns;
  Divisor<std::int64_t> pieces;
  /// If there are any, a row's tally is made from these, and not from its elements.
  const void* given_tallies;
  std::int64_t given_count;
  void* made_tallies;  ///< If so, each piece ends with its tally.
};

struct Walk {
  Recipe recipe;
  Locator<RowwiseProblem::kOperands, std::int64_t> rows;
  Locator<3, std::int64_t> lines;
  Offsets<3> step;
  Divisor<std::int64_t> line_units;
  std::int64_t line_length;
  std::int64_t row_count;
  std::int64_t row_size;
  std::int64_t unit_count;
  float filler;
  bool is_output_wide;
  bool is_affine_wide;
  DType result_dtype;
  const void* input;
  void* output;
  const void* weight;
  const void* bias;
  void* results;
  void* others;
};

template <int Size, class T>
__device__ __forceinline__ bool is_pack(const T* at, std::int64_t step, int count) {
  return Size > 1 && step == 1 && count == Size &&
         reinterpret_cast<std::uintptr_t>(at) % (Size * sizeof(T)) == 0;
}

template <int Size, class T>
__device__ __forceinline__ Elements<T, Size> load_unit(const T* at, std::int64_t step, int count,
                                                       T filler) {
  if (is_pack<Size>(at, step, count)) return *reinterpret_cast<const Elements<T, Size>*>(at);
  Elements<T, Size> unit;
#pragma unroll
  for (int i = 0; i < Size; ++i) unit.of[i] = i < count ? at[i * step] : filler;
  return unit;
}

template <class T, class Real, int Size>
__device__ __forceinline__ void store_unit(T* at, std::int64_t step, int count,
                                           const Real (&numbers)[Size]) {
  Elements<T, Size> unit;
#pragma unroll
  for (int i = 0; i < Size; ++i) unit.of[i] = static_cast<T>(numbers[i]);
  if (is_pack<Size>(at, step, count)) {
    *reinterpret_cast<Elements<T, Size>*>(at) = unit;
    return;
  }
#pragma unroll
  for (int i = 0; i < Size; ++i) {
    if (i < count) at[i * step] = unit.of[i];
  }
}

/// Calls `use(i, weight or bias of element i)`.
template <class T, int Size, class Use>
__device__ __forceinline__ void with_affine(const Walk& walk, const void* array,
                                            std::int64_t offset, int count, const Use& use) {
  const auto use_from = [&]<class Own>(const Own* at) {
    const auto unit = load_unit<Size>(at + offset, walk.step[kAffine], count, Own{});
#pragma unroll
    for (int i = 0; i < Size; ++i) use(i, static_cast<SumOf<T>>(unit.of[i]));
  };
  if (array == nullptr) return;
  if (kIsHalf<T> && walk.is_affine_wide) return use_from(static_cast<const SumOf<T>*>(array));
  use_from(static_cast<const T*>(array));
}

template <class T, bool LiesAcross>
__global__ __launch_bounds__(LiesAcross ? kTeamBlockThreads : kMaxBlockThreads,
                             LiesAcross ? 4 : 1) void walk_pieces(const __grid_constant__ Walk walk,
                                                                  const Pass pass) {
  using Real = LanesFor<T>;
  constexpr int kSize = LiesAcross ? 1 : kPackSize<T>;
  constexpr int kUnits = LiesAcross ? kUnitsAcross : kUnitsAlong;
  const Fold fold = walk.recipe.fold;
  const int team = 1 << pass.team_bits;
  const int block_rows = static_cast<int>(blockDim.x) >> pass.team_bits;
  const Seat seat = seat_in_block<LiesAcross>(pass.team_bits);
  const int member = seat.member;
  // Start with what the previous launch read last, which is still in the L2 cache.
  std::int64_t row = pass.given_count > 0 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const std::int64_t piece = pass.pieces.size() > 1 ? pass.pieces.divide(row) : 0;
  row = row * block_rows + seat.team;
  const bool is_active = row < walk.row_count;
  if (!is_active) row = walk.row_count - 1;
  const auto start = walk.rows.place_of(row);
  const auto first_of = [&](int turn) {
    return (piece * pass.turns + turn) * (team * kUnits) + member;
  };
  // Returns the number of the unit's elements.
  const auto locate = [&](std::int64_t unit, Offsets<3>& at) {
    at = {start[kInput], start[kOutput], start[kAffine]};
    if (walk.line_length != walk.row_size) {
      std::int64_t line = unit;
      unit = walk.line_units.divide(line);
      at = at.moved(walk.lines.place_of(line), 1);
    }
    at = at.moved(walk.step, unit * kSize);
    return LiesAcross ? 1
                      : static_cast<int>(min(walk.line_length - unit * kSize, std::int64_t{kSize}));
  };
  Elements<T, kSize> units[kUnits];
  int counts[kUnits];
  const auto load = [&](int turn) {
    const std::int64_t first = first_of(turn);
#pragma unroll
    for (int i = 0; i < kUnits; ++i) counts[i] = 0;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (first + i * team >= walk.unit_count) break;
      Offsets<3> at;
      counts[i] = locate(first + i * team, at);
      units[i] = load_unit<kSize>(static_cast<const T*>(walk.input) + at[kInput], walk.step[kInput],
                                  counts[i], static_cast<T>(walk.filler));
    }
  };

  await_previous_kernel();
  Tally<Real> tally = empty_tally<Real>(fold);
#pragma unroll 1
  for (int turn = 0; turn < (pass.given_count > 0 ? min(pass.turns, 1) : pass.turns); ++turn) {
    load(pass.turns - 1 - turn);
    if (pass.given_count == 0)
      tally = merged(fold, tally, tally_of<Real>(walk.recipe, units, counts));
  }
#pragma unroll 1
  for (std::int64_t i = member; i < pass.given_count; i += team)
    tally = merged(fold, tally,
                   static_cast<const Tally<Real>*>(pass.given_tallies)[row * pass.given_count + i]);
  tally = tally_of_team<T, LiesAcross>(fold, tally, team);
  if (!is_active) return;
  if (pass.made_tallies != nullptr) {
    if (member == 0)
      static_cast<Tally<Real>*>(pass.made_tallies)[row * pass.pieces.size() + piece] = tally;
    return;
  }
  if (member > 0 && walk.output == nullptr) return;

  using Number = SumOf<T>;
  const auto outcome = outcome_of<Number, Real>(walk.recipe.finish, walk.recipe, tally.folded,
                                                static_cast<Real>(walk.row_size));
  if (member == 0 && piece == 0) {
    if (walk.results != nullptr)
      store_number(walk.results, walk.result_dtype, start[kResult],
                   result_to_keep(walk.recipe, tally.folded, walk.row_size, outcome.result));
    if (walk.others != nullptr)
      store_number(walk.others, walk.result_dtype, start[kResult], outcome.other);
  }
  if (walk.output == nullptr) return;
  const Rewriter<T> rewriter(outcome);
  const int held = pass.given_count > 0 ? pass.turns - 1 : 0;
#pragma unroll 1
  for (int done = 0; done < pass.turns; ++done) {
    const int turn = abs(held - done);
    if (done > 0) load(turn);
#pragma unroll
    for (int unit = 0; unit < kUnits; ++unit) {
      if (counts[unit] == 0) break;
      Offsets<3> at;
      locate(first_of(turn) + unit * team, at);
      Number numbers[kSize];
      const auto set_each = [&](const auto& of_element) {
#pragma unroll
        for (int i = 0; i < kSize; ++i) numbers[i] = of_element(units[unit].of[i]);
      };
      if (exponentiates(walk.recipe.finish)) {
        set_each([&](T x) { return rewriter.scaled(exp(rewriter.gap_of(x))); });
      } else if (walk.recipe.finish == Finish::log_softmax) {
        set_each([&](T x) { return rewriter.shifted(x); });
      } else {
        set_each([&](T x) { return rewriter.template standardized<true>(x); });
        Number weights[kSize];
#pragma unroll
        for (Number& each : weights) each = 1;
        with_affine<T, kSize>(walk, walk.weight, at[kAffine], counts[unit],
                              [&](int i, Number weight) {
                                (walk.bias != nullptr ? weights[i] : numbers[i]) *= weight;
                              });
        with_affine<T, kSize>(walk, walk.bias, at[kAffine], counts[unit], [&](int i, Number bias) {
          numbers[i] = fma(numbers[i], weights[i], bias);
        });
      }
      if (kIsHalf<T> && walk.is_output_wide) {
        store_unit(static_cast<Number*>(walk.output) + at[kOutput], walk.step[kOutput],
                   counts[unit], numbers);
      } else {
        store_unit(static_cast<T*>(walk.output) + at[kOutput], walk.step[kOutput], counts[unit],
                   numbers);
      }
    }
  }
}

struct Cutting {
  int team;
  int turns;
};

Cutting cutting_for(const RowwiseProblem& problem, std::int64_t units, bool lies_across) {
  constexpr std::int64_t kBlocksToFill = 2048;
  if (lies_across) {
    const int team = power_of_two_for(ceil_div(units, kUnitsAcross), kTeamBlockThreads / kWarpSize);
    const std::int64_t turns = ceil_div(units, team * kUnitsAcross);
    const std::int64_t pieces =
        std::max<std::int64_t>(kBlocksToFill * kWarpSize / problem.rows.count, 1);
    return {team, static_cast<int>(std::min<std::int64_t>(ceil_div(turns, pieces), 1 << 10))};
  }
  const int most = problem.output != nullptr ? kMaxBlockThreads : kTeamBlockThreads;
  // Two threads fill the sectors of their stores.
  if (units <= kUnitsAlong * most)
    return {power_of_two_for(
                std::max<std::int64_t>(ceil_div(units, kUnitsAlong), units >= 4 ? 2 : 1), most),
            1};
  const std::int64_t turns = ceil_div(units, kUnitsAlong * kTeamBlockThreads);
  const std::int64_t all = turns * (problem.is_invariant ? 8 : problem.rows.count);
  const std::int64_t pieces = ceil_div(turns, std::clamp<std::int64_t>(all / kBlocksToFill, 1, 16));
  return {kTeamBlockThreads, static_cast<int>(ceil_div(turns, pieces))};
}

template <class T>
void launch(const RowwiseProblem& problem, bool lies_across, Cuts cuts, Queue& queue) {
  using Real = LanesFor<T>;
  const auto& line = problem.elements.axes[0];
  const std::int64_t line_units = ceil_div(line.size, lies_across ? 1 : kPackSize<T>);
  const Loop<3> lines = problem.elements.without(0).narrowed<3>();
  const Walk walk{.recipe = problem.recipe,
                  .rows = Locator<RowwiseProblem::kOperands, std::int64_t>(problem.rows),
                  .lines = Locator<3, std::int64_t>(lines),
                  .step = {line.step[kInput], line.step[kOutput], line.step[kAffine]},
                  .line_units = Divisor<std::int64_t>(line_units),
                  .line_length = line.size,
                  .row_count = problem.rows.count,
                  .row_size = problem.elements.count,
                  .unit_count = line_units * lines.count,
                  .filler = filler_for(problem.recipe),
                  .is_output_wide = problem.output_dtype != problem.dtype,
                  .is_affine_wide = problem.affine_dtype != problem.dtype,
                  .result_dtype = problem.result_dtype,
                  .input = problem.input,
                  .output = problem.output,
                  .weight = problem.weight,
                  .bias = problem.bias,
                  .results = problem.results,
                  .others = problem.others};
  const auto run = [&](bool is_across, Cutting cutting, std::int64_t pieces, const void* given,
                       std::int64_t given_count, void* made) {
    const int threads = std::max(cutting.team, kTeamBlockThreads);
    const Grid grid{ceil_div(walk.row_count, threads / cutting.team) * pieces, threads};
    const Pass pass{log2_of(cutting.team), cutting.turns, Divisor<std::int64_t>(pieces), given,
                    given_count,           made};
    is_across ? queue.launch<walk_pieces<T, true>>(grid, walk, pass)
              : queue.launch<walk_pieces<T, false>>(grid, walk, pass);
  };
  const Cutting cutting =
      cuts != Cuts::as_needed ? Cutting{2, 2} : cutting_for(problem, walk.unit_count, lies_across);
  const std::int64_t pieces =
      ceil_div(walk.unit_count, std::int64_t{cutting.team} * cutting.turns *
                                    (lies_across ? kUnitsAcross : kUnitsAlong));
  if (pieces == 1) return run(lies_across, cutting, 1, nullptr, 0, nullptr);

  Tally<Real>* tallies = nullptr;
  Tally<Real>* totals = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    tallies = cutter.take<Tally<Real>>(walk.row_count * pieces);
    totals = cutter.take<Tally<Real>>(problem.output != nullptr ? walk.row_count : 0);
  });
  run(lies_across, cutting, pieces, nullptr, 0, tallies);
  // With only a few tallies, it is quicker for each piece of a rewrite to merge them than to launch
  // another kernel.
  if (problem.output != nullptr && pieces <= cutting.team)
    return run(lies_across, cutting, pieces, tallies, pieces, nullptr);
  run(false, {power_of_two_for(ceil_div(pieces, 2), kMaxBlockThreads), 0}, 1, tallies, pieces,
      totals);
  if (problem.output != nullptr) run(lies_across, cutting, pieces, totals, 1, nullptr);
}

}  // namespace

void walk_rows(const RowwiseProblem& problem, bool walks_across, Cuts cuts,
               const Context& context) {
  Queue queue(problem.device.index, context);
  with_float(problem.dtype, [&]<class T>(T) { launch<T>(problem, walks_across, cuts, queue); });
}

}  // namespace gemcut::cuda
