// A thread to a unit of the output, in the output's order, so stores are coalesced and so are loads
// within an item. A thread reads the indices of several units before it uses any, and then their
// data, to keep many loads in flight. With planes, one lookup serves several lines.
// Where the L2 cache is the limit, planes are first interleaved, so that one load serves them too.
// Indices and output stream past the L2 cache, which is left to the input.

#include "core/scratch.h"
#include "cuda/index/variants.h"
#include "cuda/intrinsics.cuh"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/skeletons/lookups.cuh"
#include "cuda/skeletons/units.cuh"

namespace gemcut::cuda {
namespace {

using enum GatherProblem::Operand;
using AnyLoop = Loop<GatherProblem::kOperands>;

constexpr int kThreads = 256;
constexpr int kItems = 4;
constexpr int kPlanes = 4;
/// Bundles of up to this size stay in the L2 cache.
constexpr std::int64_t kMaxBundledBytes = 16 << 20;

/// The problem, with offsets that count units.
struct InUnits {
  int unit_bytes;
  AnyLoop loop;
  Loop<1> unraveling;
  AnyLoop::Axis planes{.size = 1};
  bool is_narrow;  ///< Whether 32 bits hold every number and offset, but for those of planes.

  /// `plane_axis` is set apart, if it is not -1.
  InUnits(const GatherProblem& problem, int plane_axis) {
    const std::span axes(problem.loop.axes, problem.loop.rank);
    const Loop<1> counted = problem.unraveling != nullptr ? *problem.unraveling : Loop<1>();
    UnitFinder unit;
    unit.include(problem.input);
    unit.include(problem.output);
    unit.include(problem.item_bytes);
    for (const auto& [size, step] : axes) unit.include(step[kOutput] | step[kInput]);
    for (const auto& [size, step] : std::span(counted.axes, counted.rank)) unit.include(step[0]);
    for (int i = 0; i < problem.lookup_count; ++i) unit.include(problem.lookups[i].stride);
    unit_bytes = unit.bytes();

    loop.add(problem.item_bytes / unit_bytes, {1, 1});
    for (int i = 0; AnyLoop::Axis axis : axes) {
      axis.step[kOutput] /= unit_bytes;
      axis.step[kInput] /= unit_bytes;
      if (i++ == plane_axis) {
        planes = axis;
      } else {
        loop.add(axis.size, axis.step);
      }
    }
    for (const auto& [size, step] : std::span(counted.axes, counted.rank)) {
      unraveling.add(size, {step[0] / unit_bytes});
    }
    const std::int64_t reach = magnitude_of(loop) + problem.table_bytes() / unit_bytes;
    is_narrow = std::max(reach, unraveling.count) < kNarrowLimit;
  }
};

/// All that a kernel for up to `Lookups` lookups reads. Only the most general one unravels.
template <int Lookups, class Index>
struct Walk {
  static constexpr bool kIsGeneral = Lookups == kMaxIndexedDims;
  struct Nothing {
    explicit Nothing(const Loop<1>& /*loop*/) {}
  };

  Walk(const GatherProblem& problem, const InUnits& units)
      : locator(units.loop.narrowed<kIndices + Lookups>()),
        unraveling(units.unraveling),
        count(static_cast<Index>(units.loop.count)),
        lookup_count(problem.lookup_count),
        unravels(problem.unraveling != nullptr),
        is_boolean(problem.is_boolean) {
    for (int i = 0; i < lookup_count; ++i) {
      lookups[i] = problem.lookups[i];
      lookups[i].stride /= units.unit_bytes;
    }
  }

  /// Where `Items` units come from and go to. A number past the end stands for the last unit.
  template <int Items>
  __device__ __forceinline__ void locate(Index first, Index (&sources)[Items],
                                         Index (&targets)[Items]) const {
    Offsets<kIndices + Lookups, Index> places[Items];
#pragma unroll
    for (int item = 0; item < Items; ++item) {
      places[item] = locator.place_of(min(first + item * kThreads, count - 1));
      sources[item] = places[item][kInput];
      targets[item] = places[item][kOutput];
    }
#pragma unroll
    for (int i = 0; i < Lookups; ++i) {
      if (kIsGeneral && i >= lookup_count) break;
      std::int64_t indices[Items];
#pragma unroll
      for (int item = 0; item < Items; ++item) {
        indices[item] = load_index(lookups[i], places[item][kIndices + i]);
      }
#pragma unroll
      for (int item = 0; item < Items; ++item) {
        const auto position = static_cast<Index>(position_of(indices[item], lookups[i]));
        if constexpr (kIsGeneral) {
          if (i == 0 && unravels) {
            sources[item] += unraveling.place_of(position)[0];
            continue;
          }
        }
        sources[item] += position * static_cast<Index>(lookups[i].stride);
      }
    }
  }

  template <class Unit>
  __device__ __forceinline__ void store(Unit* target, Unit unit) const {
    __stcs(target, is_boolean ? as_booleans(unit) : unit);
  }

  Locator<kIndices + Lookups, Index> locator;
  std::conditional_t<kIsGeneral, Locator<1, Index>, Nothing> unraveling;
  Lookup lookups[Lookups];
  Index count;
  int lookup_count;
  bool unravels;
  bool is_boolean;
};

template <class Unit, int Items, int Lookups, class Index>
__global__ __launch_bounds__(kThreads) void gather_units(
    const __grid_constant__ Walk<Lookups, Index> walk, const Unit* input, Unit* output) {
  await_previous_kernel();
  const Index first = static_cast<Index>(blockIdx.x) * (Items * kThreads) + thread_index();
  Index sources[Items];
  Index targets[Items];
  walk.locate(first, sources, targets);
  Unit units[Items];
#pragma unroll
  for (int item = 0; item < Items; ++item) units[item] = __ldg(input + sources[item]);
#pragma unroll
  for (int item = 0; item < Items; ++item) {
    if (first + item * kThreads < walk.count) walk.store(output + targets[item], units[item]);
  }
}

struct Planes {
  int count;
  int input_step;
  int output_step;
  unsigned blocks_each;  ///< For each group of planes.
};

/// The same element of neighbouring planes.
template <class Unit>
struct alignas(kPlanes * sizeof(Unit)) Bundle {
  Unit of[kPlanes];
};

template <class Unit>
__global__ __launch_bounds__(kThreads) void interleave(Planes planes, int length, const Unit* input,
                                                       Bundle<Unit>* bundles) {
  await_previous_kernel();
  const int place = static_cast<int>(blockIdx.x % planes.blocks_each) * kThreads + thread_index();
  const auto group = static_cast<int>(blockIdx.x / planes.blocks_each);
  if (place >= length) return;
  Bundle<Unit> bundle;
#pragma unroll
  for (int i = 0; i < kPlanes; ++i) {
    bundle.of[i] =
        __ldcs(input + (place + min(group * kPlanes + i, planes.count - 1) * planes.input_step));
  }
  bundles[group * length + place] = bundle;
}

/// `Source` is `Unit`, or its bundle. The input's step is then from group to group.
template <class Unit, int Lookups, class Source>
__global__ __launch_bounds__(kThreads) void gather_planes(
    const __grid_constant__ Walk<Lookups, int> walk, Planes planes, const Source* input,
    Unit* output) {
  await_previous_kernel();
  const int number = static_cast<int>(blockIdx.x % planes.blocks_each) * kThreads + thread_index();
  const int first_plane = static_cast<int>(blockIdx.x / planes.blocks_each) * kPlanes;
  if (number >= walk.count) return;
  int source[1];
  int target[1];
  walk.locate(number, source, target);
  Bundle<Unit> units;
  if constexpr (std::is_same_v<Source, Unit>) {
#pragma unroll
    for (int i = 0; i < kPlanes; ++i) {
      const int plane = first_plane + i;
      if (plane < planes.count)
        units.of[i] = __ldg(input + (source[0] + plane * planes.input_step));
    }
  } else {
    units = input[source[0] + first_plane / kPlanes * planes.input_step];
  }
#pragma unroll
  for (int i = 0; i < kPlanes; ++i) {
    const int plane = first_plane + i;
    if (plane < planes.count)
      walk.store(output + (target[0] + plane * planes.output_step), units.of[i]);
  }
}

template <int Items, int Lookups, class Index>
void launch_units(const GatherProblem& problem, const InUnits& units, const Context& context) {
  Queue queue(problem.device.index, context);
  const Grid grid{.blocks = ceil_div(units.loop.count, Items * kThreads), .threads = kThreads};
  with_unit(units.unit_bytes, [&]<class Unit>(Unit) {
    queue.launch<gather_units<Unit, Items, Lookups, Index>>(
        grid, Walk<Lookups, Index>(problem, units), static_cast<const Unit*>(problem.input),
        static_cast<Unit*>(problem.output));
  });
}

Planes planes_of(const InUnits& units) {
  return {.count = static_cast<int>(units.planes.size),
          .input_step = static_cast<int>(units.planes.step[kInput]),
          .output_step = static_cast<int>(units.planes.step[kOutput]),
          .blocks_each = static_cast<unsigned>(ceil_div(units.loop.count, kThreads))};
}

Grid grid_for(const Planes& planes) {
  return {.blocks = std::int64_t{planes.blocks_each} * ceil_div(planes.count, kPlanes),
          .threads = kThreads};
}

template <class Unit, class Source>
void launch_planes(const GatherProblem& problem, const InUnits& units, const Planes& planes,
                   const Source* input, Unit* output, Queue& queue) {
  const auto launch = [&]<int Lookups>(const Walk<Lookups, int>& walk) {
    queue.launch<gather_planes<Unit, Lookups, Source>>(grid_for(planes), walk, planes, input,
                                                       output);
  };
  if (problem.lookup_count == 1) return launch(Walk<1, int>(problem, units));
  launch(Walk<2, int>(problem, units));
}

template <class Unit>
void interleave_and_gather(const GatherProblem& problem, const InUnits& units, Queue& queue) {
  const Planes all = planes_of(units);
  const auto length = static_cast<int>(problem.table_bytes() / sizeof(Unit));
  const auto groups = static_cast<int>(std::min<std::int64_t>(
      ceil_div(all.count, kPlanes), kMaxBundledBytes / (kPlanes * problem.table_bytes())));
  Bundle<Unit>* bundles = nullptr;
  const Scratch scratch(queue.allocator(), [&](Scratch::Cutter& cutter) {
    bundles = cutter.take<Bundle<Unit>>(groups * length);
  });
  for (int first = 0; first < all.count; first += groups * kPlanes) {
    Planes to = all;
    to.count = std::min(all.count - first, groups * kPlanes);
    Planes from = to;
    from.blocks_each = ceil_div(length, kThreads);
    to.input_step = length;
    queue.launch<interleave<Unit>>(grid_for(from), from, length,
                                   static_cast<const Unit*>(problem.input) + first * all.input_step,
                                   bundles);
    launch_planes(problem, units, to, bundles,
                  static_cast<Unit*>(problem.output) + first * all.output_step, queue);
  }
}

}  // namespace

void gather_by_units(const GatherProblem& problem, const Context& context, TileSize tile_size) {
  const InUnits units(problem, -1);
  const int lookups = problem.unraveling != nullptr ? kMaxIndexedDims : problem.lookup_count;
  if (!units.is_narrow) return gather_by_wide_offsets(problem, context);
  if (lookups > 2) return launch_units<1, kMaxIndexedDims, int>(problem, units, context);
  if (lookups == 2) return launch_units<2, 2, int>(problem, units, context);
  if (tile_size == TileSize::small) return launch_units<1, 1, int>(problem, units, context);
  launch_units<kItems, 1, int>(problem, units, context);
}

void gather_by_wide_offsets(const GatherProblem& problem, const Context& context) {
  const InUnits units(problem, -1);
  if (problem.lookup_count == 1 && problem.unraveling == nullptr) {
    return launch_units<kItems, 1, std::int64_t>(problem, units, context);
  }
  launch_units<1, kMaxIndexedDims, std::int64_t>(problem, units, context);
}

bool fits_planes(const GatherProblem& problem) {
  return problem.shared_axis() >= 0 && problem.lookup_count <= 2 && problem.unraveling == nullptr &&
         InUnits(problem, -1).is_narrow;
}

void gather_by_planes(const GatherProblem& problem, const Context& context) {
  const InUnits units(problem, problem.shared_axis());
  Queue queue(problem.device.index, context);
  with_unit(units.unit_bytes, [&]<class Unit>(Unit) {
    launch_planes(problem, units, planes_of(units), static_cast<const Unit*>(problem.input),
                  static_cast<Unit*>(problem.output), queue);
  });
}

bool fits_interleaving(const GatherProblem& problem) {
  if (problem.item_bytes > 4 || kPlanes * problem.table_bytes() > kMaxBundledBytes ||
      !fits_planes(problem))
    return false;
  const InUnits units(problem, problem.shared_axis());
  return units.unit_bytes == problem.item_bytes && units.loop.reach(kInput).extent() == 1 &&
         std::none_of(problem.lookups, problem.lookups + problem.lookup_count,
                      [](const Lookup& lookup) { return lookup.stride < 0; });
}

void gather_by_interleaving(const GatherProblem& problem, const Context& context) {
  const InUnits units(problem, problem.shared_axis());
  Queue queue(problem.device.index, context);
  with_width(units.unit_bytes, [&]<class Unit>(Unit) {
    if constexpr (sizeof(Unit) <= 4) interleave_and_gather<Unit>(problem, units, queue);
  });
}

}  // namespace gemcut::cuda
