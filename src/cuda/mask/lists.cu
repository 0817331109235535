// A warp lists the marks of a chunk in shared memory, and then walks the packed side in order. So
// that side is coalesced, and the work follows the number of trues. Where a mark stands for much,
// several warps list the same chunk and each takes a part.

#include "cuda/intrinsics.cuh"
#include "cuda/mask/variants.h"
#include "cuda/queue.cuh"
#include "cuda/skeletons/locator.cuh"
#include "cuda/skeletons/units.cuh"

namespace gemcut::cuda {
namespace {

using enum PackProblem::Operand;

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;

Grid grid_for(std::int64_t warps) {
  return {.blocks = ceil_div(warps, kWarps),
          .threads = kThreads,
          .shared_bytes = kWarps * Marks::kChunk * sizeof(std::uint16_t)};
}

class ChunkList {
 public:
  __device__ ChunkList(const Marks& marks, std::int64_t chunk) {
    word_ = reinterpret_cast<const std::uint32_t*>(marks.words)[chunk * kWarpSize + lane_index()];
    before_ = marks.trues_before(chunk);
    end_ = warp_running_sum(__popc(word_));
    size_ = shuffle_from(end_, kWarpSize - 1);
  }

  __device__ std::int64_t trues_before() const { return before_; }
  __device__ int size() const { return size_; }

  /// The places of the marks in the chunk.
  __device__ const std::uint16_t* make() const {
    auto* const places =
        reinterpret_cast<std::uint16_t*>(dynamic_shared_memory()) + warp_index() * Marks::kChunk;
    int next = end_;
    for (std::uint32_t left = word_; left != 0;) {
      const int bit = bit_width(left) - 1;
      places[--next] = lane_index() * kWarpSize + bit;
      left ^= 1U << bit;
    }
    sync_warp();
    return places;
  }

 private:
  std::uint32_t word_;
  std::int64_t before_;
  int end_;
  int size_;
};

template <class Index>
struct Shape {
  int rank;
  Divisor<Index> sizes[kMaxRank];
};

template <class Index>
__global__ __launch_bounds__(kThreads) void list_coordinates(
    Marks marks, const __grid_constant__ Shape<Index> shape, std::int64_t* output,
    std::int64_t row_step, std::int64_t column_step) {
  await_previous_kernel();
  const std::int64_t chunk = std::int64_t{blockIdx.x} * kWarps + warp_index();
  if (chunk >= marks.chunks()) return;
  const ChunkList list(marks, chunk);
  const std::uint16_t* const places = list.make();
  for (int i = lane_index(); i < list.size(); i += kWarpSize) {
    auto number = static_cast<Index>(chunk * Marks::kChunk + places[i]);
    std::int64_t* const row = output + (list.trues_before() + i) * row_step;
#pragma unroll 1
    for (int dim = shape.rank - 1; dim > 0; --dim) {
      __stcs(row + dim * column_step, std::int64_t{shape.sizes[dim].divide(number)});
    }
    __stcs(row, std::int64_t{number});
  }
}

/// The problem, with offsets that count units. An item's units are the first inner axis.
struct InUnits {
  int unit_bytes;
  Loop<1> places;
  Loop<2> inner;
  Loop<2> outer;
  std::int64_t packed_step;

  explicit InUnits(const PackProblem& problem) {
    UnitFinder unit;
    unit.include(problem.full);
    unit.include(problem.packed);
    unit.include(problem.item_bytes | problem.packed_step);
    const auto for_each_axis = [&](const auto& visit) {
      for (const auto& axis : std::span(problem.places.axes, problem.places.rank))
        visit(axis, places);
      for (const auto& axis : std::span(problem.inner.axes, problem.inner.rank)) visit(axis, inner);
      for (const auto& axis : std::span(problem.outer.axes, problem.outer.rank)) visit(axis, outer);
    };
    for_each_axis([&](const auto& axis, auto& /*loop*/) {
      for (const std::int64_t step : axis.step.of) unit.include(step);
    });
    unit_bytes = unit.bytes();
    packed_step = problem.packed_step / unit_bytes;
    inner.add(problem.item_bytes / unit_bytes, {1, 1});
    for_each_axis([&](auto axis, auto& loop) {
      for (std::int64_t& step : axis.step.of) step /= unit_bytes;
      loop.add(axis.size, axis.step);
    });
  }
};

template <class Index>
struct Walk {
  Marks marks;
  Locator<1, Index> places;
  Locator<2, Index> inner;
  Locator<2, Index> outer;
  Divisor<Index> inner_count;
  Index outer_count;
  Index packed_step;
  Index room;
  Divisor<Index> parts;
  int part_units;
  bool unpacks;
  bool is_boolean;
};

/// `IsFlat` if a mark stands for one unit.
template <class Unit, bool IsFlat, class Index>
__global__ __launch_bounds__(kThreads) void move_listed(const __grid_constant__ Walk<Index> walk,
                                                        const Unit* from, Unit* to) {
  constexpr int kItems = IsFlat && sizeof(Unit) <= 4 ? 8 : 4;
  await_previous_kernel();
  Index chunk = static_cast<Index>(blockIdx.x) * kWarps + warp_index();
  const Index first = walk.parts.divide(chunk) * walk.part_units;
  if (chunk >= walk.marks.chunks()) return;
  const ChunkList list(walk.marks, chunk);
  const auto before = static_cast<Index>(list.trues_before());
  const Index count = min(static_cast<Index>(list.size()), walk.room - before);
  const Index end =
      min(count * walk.inner_count.size() * walk.outer_count, first + walk.part_units);
  if (first >= end) return;
  const std::uint16_t* const places = list.make();
  const Divisor<Index> marks(IsFlat ? 1 : count);

#pragma unroll 1
  for (Index next = first + lane_index(); next < end; next += kItems * kWarpSize) {
    Unit units[kItems];
    Index targets[kItems];
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      Index number = min(next + item * kWarpSize, end - 1);
      Index mark = number;
      Offsets<2, Index> at{};
      if constexpr (!IsFlat) {
        at = walk.inner.place_of(walk.inner_count.divide(number));
        mark = marks.divide(number);
        at = at.moved(walk.outer.place_of(number), 1);
      }
      at[kFull] += walk.places.place_of(chunk * Marks::kChunk + places[mark])[0];
      at[kPacked] += (before + mark) * walk.packed_step;
      units[item] = __ldg(from + (walk.unpacks ? at[kPacked] : at[kFull]));
      targets[item] = walk.unpacks ? at[kFull] : at[kPacked];
    }
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      if (next + item * kWarpSize >= end) break;
      to[targets[item]] = walk.is_boolean ? as_booleans(units[item]) : units[item];
    }
  }
}

template <class Index>
void launch_moves(const PackProblem& problem, const InUnits& units, Queue& queue) {
  const Marks& marks = problem.marks;
  const std::int64_t units_per_mark = units.inner.count * units.outer.count;
  // Parts are large enough to be worth listing their chunk again, but small problems are still
  // spread over the whole GPU.
  const std::int64_t even_share = marks.size * units_per_mark / (64 * queue.gpu().multiprocessors);
  const auto part_units = static_cast<int>(std::clamp<std::int64_t>(even_share / 256, 1, 8) * 256);
  const std::int64_t parts =
      ceil_div(std::min<std::int64_t>(problem.room, Marks::kChunk) * units_per_mark, part_units);
  const Walk<Index> walk{.marks = marks,
                         .places = Locator<1, Index>(units.places),
                         .inner = Locator<2, Index>(units.inner),
                         .outer = Locator<2, Index>(units.outer),
                         .inner_count = Divisor<Index>(units.inner.count),
                         .outer_count = static_cast<Index>(units.outer.count),
                         .packed_step = static_cast<Index>(units.packed_step),
                         .room = static_cast<Index>(problem.room),
                         .parts = Divisor<Index>(parts),
                         .part_units = part_units,
                         .unpacks = problem.unpacks,
                         .is_boolean = problem.is_boolean};
  with_unit(units.unit_bytes, [&]<class Unit>(Unit) {
    const auto* const from =
        reinterpret_cast<const Unit*>(problem.unpacks ? problem.packed : problem.full);
    auto* const to = reinterpret_cast<Unit*>(problem.unpacks ? problem.full : problem.packed);
    const Grid grid = grid_for(marks.chunks() * parts);
    if constexpr (sizeof(Index) == 4) {
      if (units_per_mark == 1)
        return queue.launch<move_listed<Unit, true, Index>>(grid, walk, from, to);
    }
    queue.launch<move_listed<Unit, false, Index>>(grid, walk, from, to);
  });
}

}  // namespace

void write_coordinates(const CoordinatesProblem& problem, const Context& context, bool is_wide) {
  Queue queue(problem.device.index, context);
  const auto launch = [&]<class Index>(Shape<Index> shape) {
    shape.rank = problem.rank;
    for (int dim = 0; dim < problem.rank; ++dim)
      shape.sizes[dim] = Divisor<Index>(problem.sizes[dim]);
    queue.launch<list_coordinates<Index>>(grid_for(problem.marks.chunks()), problem.marks, shape,
                                          problem.output, problem.row_step, problem.column_step);
  };
  is_wide || problem.marks.size >= kNarrowLimit ? launch(Shape<std::int64_t>{})
                                                : launch(Shape<int>{});
}

void pack_by_lists(const PackProblem& problem, const Context& context, bool is_wide) {
  Queue queue(problem.device.index, context);
  const InUnits units(problem);
  const std::int64_t reach = magnitude_of(units.places) + magnitude_of(units.inner) +
                             magnitude_of(units.outer) + problem.room * std::abs(units.packed_step);
  const std::int64_t count = problem.marks.size * units.inner.count * units.outer.count;
  is_wide || std::max(reach, count) >= kNarrowLimit
      ? launch_moves<std::int64_t>(problem, units, queue)
      : launch_moves<int>(problem, units, queue);
}

}  // namespace gemcut::cuda
