// Any lookups: they are added up into a block of offsets, and then the items are copied. Lines that
// have the same indices share a block, and with the offsets known, every item is prefetched.

#include <array>

#include "cpu/index/shares.h"
#include "cpu/index/variants.h"
#include "cpu/skeletons/items.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/skeletons/tiles.h"

namespace gemcut::cpu {
namespace {

using enum GatherProblem::Operand;
using Place = Offsets<GatherProblem::kOperands>;

/// The offsets stay in the L1 cache.
constexpr std::int64_t kBlock = 1024;
constexpr std::int64_t kItemsAhead = 24;
constexpr std::int64_t kWideItemsAhead = 8;
/// More lines would have too much of the input in use at once.
constexpr std::int64_t kMaxSharingLines = 16;

using Block = std::array<std::int64_t, kBlock + kItemsAhead>;

/// Adds the offsets of flat positions in a loop of under 2^32 elements. Each completed pass over an
/// axis adds the gap that follows it. For such small numbers, multiplying by a reciprocal that is
/// rounded up counts those passes exactly, and is quicker than dividing.
void add_unraveled(const Loop<1>& loop, std::span<const std::uint32_t> positions, Block& offsets) {
  const std::int64_t step = loop.axes[0].step[0];
  std::uint64_t turn = 1;
  for (int axis = 1; axis < loop.rank; ++axis) {
    const auto& inner = loop.axes[axis - 1];
    turn *= inner.size;
    const std::uint64_t reciprocal = UINT64_MAX / turn + 1;
    const std::int64_t gap = loop.axes[axis].step[0] - inner.size * inner.step[0];
    const std::int64_t own_step = axis == 1 ? step : 0;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const auto turns = static_cast<std::int64_t>(
          static_cast<unsigned __int128>(positions[i]) * reciprocal >> 64);
      offsets[i] += positions[i] * own_step + turns * gap;
    }
  }
}

void find_offsets(const GatherProblem& problem, const Place& start, const Place& step,
                  std::int64_t length, Block& offsets) {
  // An index that stays the same along the line is looked up once.
  const auto stays = [&](int number) {
    return step[kIndices + number] == 0 && problem.unraveling == nullptr;
  };
  std::int64_t offset = 0;
  for (int number = 0; number < problem.lookup_count; ++number) {
    if (!stays(number)) continue;
    const Lookup& lookup = problem.lookups[number];
    with_indices(lookup, [&](const auto* indices) {
      offset += position_of(load_once(indices + start[kIndices + number]), lookup) * lookup.stride;
    });
  }
  const std::int64_t input_step = step[kInput];
  for (std::int64_t i = 0; i < length; ++i, offset += input_step) offsets[i] = offset;
  for (int number = 0; number < problem.lookup_count; ++number) {
    if (stays(number)) continue;
    const Lookup lookup = problem.lookups[number];
    const std::int64_t index_step = step[kIndices + number];
    with_indices(lookup, [&](const auto* indices) {
      indices += start[kIndices + number];
      const auto position = [&](std::int64_t i) {
        const std::int64_t index = load_once(indices + i * index_step);
        return lookup.holds(index) ? index : position_of(index, lookup);
      };
      const Loop<1>* const unraveling = problem.unraveling;
      if (unraveling == nullptr) {
        for (std::int64_t i = 0; i < length; ++i) offsets[i] += position(i) * lookup.stride;
      } else if (unraveling->count > UINT32_MAX) {
        for (std::int64_t i = 0; i < length; ++i)
          offsets[i] += unraveling->place_of(position(i))[0];
      } else {
        std::array<std::uint32_t, kBlock> positions;
        for (std::int64_t i = 0; i < length; ++i) positions[i] = position(i);
        add_unraveled(*unraveling, std::span(positions).first(length), offsets);
      }
    });
  }
  std::fill_n(offsets.begin() + length, kItemsAhead, offsets[length - 1]);
}

template <class Copy>
[[gnu::noinline]] void copy_items(std::byte* to, std::int64_t step, const std::byte* from,
                                  const std::int64_t* offsets, std::int64_t length,
                                  std::int64_t item_bytes, Copy copy) {
#pragma GCC unroll 2
  for (std::int64_t i = 0; i < length; ++i, to += step) {
    if constexpr (Copy::kIsWide) {
      prefetch_item(from + offsets[i + kWideItemsAhead], item_bytes);
    } else {
      __builtin_prefetch(from + offsets[i + kItemsAhead]);
    }
    copy(to, from + offsets[i]);
  }
}

}  // namespace

void gather_by_offsets(const GatherProblem& problem, const Context& context) {
  const Workers workers = workers_for(problem, context);
  TileShape shape = TileShape::of(problem.loop, items_per_tile(problem, workers));
  shape.most_length = std::min(shape.most_length, kBlock);
  if (const int shared = problem.shared_axis(); shared > 0 && shape.along == 0) {
    shape.across = shared;
    shape.most_lines = std::max(shape.most_lines, kMaxSharingLines);
  }
  const bool shares_indices = shape.across >= 0 && shape.across == problem.shared_axis();
  for_each_tile(problem.loop, shape, workers, [&](const Tile<GatherProblem::kOperands>& tile) {
    Block offsets;
    for (std::int64_t line = 0; line < tile.lines; ++line) {
      const Place start = tile.start.moved(tile.across, line);
      if (line == 0 || !shares_indices)
        find_offsets(problem, start, tile.along, tile.length, offsets);
      with_copy_of(problem.item_bytes, problem.is_boolean, [&](auto copy) {
        copy_items(static_cast<std::byte*>(problem.output) + start[kOutput], tile.along[kOutput],
                   static_cast<const std::byte*>(problem.input) + start[kInput], offsets.data(),
                   tile.length, problem.item_bytes, copy);
      });
    }
  });
}

}  // namespace gemcut::cpu
