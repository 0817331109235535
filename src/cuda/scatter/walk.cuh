// Finds where the units of a scatter come from and go to.
#pragma once

#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/scatter/variants.h"
#include "cuda/skeletons/locator.cuh"
#include "cuda/skeletons/lookups.cuh"
#include "cuda/skeletons/units.cuh"

namespace gemcut::cuda {

/// The problem, with offsets that count units. An item's units are the first axis.
struct UpdateUnits {
  using enum ScatterProblem::Operand;

  int unit_bytes;
  Loop<ScatterProblem::kOperands> loop;
  bool is_narrow;  ///< Whether 32 bits hold every number and offset.

  UpdateUnits(const ScatterProblem& problem, int most_bytes) {
    const std::span axes(problem.loop.axes, problem.loop.rank);
    UnitFinder unit;
    unit.include(most_bytes | problem.item_bytes());
    unit.include(problem.output);
    if (!problem.has_one_value) unit.include(problem.source);
    for (const auto& [size, step] : axes) unit.include(step[kOutput] | step[kSource]);
    for (int i = 0; i < problem.lookup_count; ++i) unit.include(problem.lookups[i].stride);
    unit_bytes = unit.bytes();

    loop.add(problem.item_bytes() / unit_bytes, {1, problem.has_one_value ? 0 : 1});
    for (auto axis : axes) {
      axis.step[kOutput] /= unit_bytes;
      axis.step[kSource] /= unit_bytes;
      loop.add(axis.size, axis.step);
    }
    is_narrow = magnitude_of(loop) + problem.table_bytes() / unit_bytes < kNarrowLimit;
  }
};

template <int Lookups, class Number>
struct UpdateWalk {
  using enum ScatterProblem::Operand;
  using Index = Number;

  UpdateWalk(const ScatterProblem& problem, const UpdateUnits& units)
      : locator(units.loop.narrowed<kIndices + Lookups>()),
        count(static_cast<Index>(units.loop.count)),
        lookup_count(problem.lookup_count),
        source(problem.source),
        constant(problem.constant),
        value_width(problem.has_one_value ? size_of(problem.dtype) : 0) {
    for (int i = 0; i < lookup_count; ++i) {
      lookups[i] = problem.lookups[i];
      lookups[i].stride /= units.unit_bytes;
    }
  }

  /// For the units `first`, `first + spacing` and so on. A number past the end stands for the last.
  template <bool Streams = true, int Items>
  __device__ __forceinline__ void locate(Index first, Index spacing, Index (&sources)[Items],
                                         Index (&targets)[Items]) const {
    Offsets<kIndices + Lookups, Index> places[Items];
#pragma unroll
    for (int item = 0; item < Items; ++item) {
      places[item] = locator.place_of(min(first + item * spacing, count - 1));
      sources[item] = places[item][kSource];
      targets[item] = places[item][kOutput];
    }
#pragma unroll
    for (int i = 0; i < Lookups; ++i) {
      if (Lookups > 2 && i >= lookup_count) break;
      std::int64_t indices[Items];
#pragma unroll
      for (int item = 0; item < Items; ++item) {
        indices[item] = load_index<Streams>(lookups[i], places[item][kIndices + i]);
      }
#pragma unroll
      for (int item = 0; item < Items; ++item) {
        targets[item] += static_cast<Index>(position_of(indices[item], lookups[i])) *
                         static_cast<Index>(lookups[i].stride);
      }
    }
  }

  /// A unit that is filled with the one value, if there is one.
  template <class Unit>
  __device__ __forceinline__ Unit one_value() const {
    std::uint64_t words[2]{};
    if (value_width != 0) {
      words[0] = words[1] = with_width(value_width, [&]<class Bits>(Bits) {
        const Bits bits =
            source != nullptr ? *static_cast<const Bits*>(source) : static_cast<Bits>(constant);
        return bits * (~std::uint64_t{0} / static_cast<Bits>(~Bits{0}));
      });
    }
    Unit unit;
    memcpy(static_cast<void*>(&unit), words, sizeof(Unit));
    return unit;
  }

  template <bool Streams = true, class Unit>
  __device__ __forceinline__ Unit load(Index place, const Unit& one) const {
    if (value_width != 0) return one;
    const Unit* const unit = static_cast<const Unit*>(source) + place;
    return Streams ? __ldcs(unit) : __ldg(unit);
  }

  Locator<kIndices + Lookups, Index> locator;
  Lookup lookups[Lookups];
  Index count;
  int lookup_count;
  const void* source;
  std::uint64_t constant;
  int value_width;  ///< Zero unless there is one value for all.
};

using GeneralWalk = UpdateWalk<kMaxIndexedDims, std::int64_t>;

/// Units that a thread has in flight. The general walk has no registers for more than one.
template <class Walk>
inline constexpr int kUnitsInFlight = std::is_same_v<Walk, GeneralWalk> ? 1 : 4;

inline void begin_if_due(const ScatterProblem& problem, const Context& context) {
  if (problem.start) begin_output(*problem.start, context);
}

}  // namespace gemcut::cuda
