// One lookup: each index is read, checked and used in one step, so the indices stream past once.
// The processor overlaps the misses of narrow items by itself, and wide ones are prefetched.

#include "cpu/index/shares.h"
#include "cpu/index/variants.h"
#include "cpu/skeletons/items.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/skeletons/tiles.h"

namespace gemcut::cpu {
namespace {

using enum GatherProblem::Operand;

constexpr std::int64_t kItemsAhead = 8;

template <class Index, class Copy>
[[gnu::noinline]] void gather_tile(const GatherProblem& problem, const Index* indices,
                                   const Tile<3>& tile, Copy copy) {
  // Locals, since the compiler must assume that a store of bytes changes anything else.
  const Lookup lookup = problem.lookups[0];
  const Offsets<3> step = tile.along;
  const std::int64_t item_bytes = problem.item_bytes;
  for (std::int64_t line = 0; line < tile.lines; ++line) {
    const Offsets<3> start = tile.start.moved(tile.across, line);
    auto* to = static_cast<std::byte*>(problem.output) + start[kOutput];
    const auto* from = static_cast<const std::byte*>(problem.input) + start[kInput];
    const Index* next = indices + start[kIndices];
    std::int64_t left = tile.length;
    const auto move = [&](std::int64_t position) {
      if (Copy::kIsWide && left > kItemsAhead) {
        const std::int64_t ahead = load_once(next + kItemsAhead * step[kIndices]);
        if (lookup.holds(ahead)) {
          prefetch_item(from + kItemsAhead * step[kInput] + ahead * lookup.stride, item_bytes);
        }
      }
      copy(to, from + position * lookup.stride);
      to += step[kOutput];
      from += step[kInput];
      next += step[kIndices];
    };
    // Wrapping takes a third of the instructions, so it starts with the first index that needs it.
#pragma GCC unroll 4
    for (; left > 0; --left) {
      const std::int64_t index = load_once(next);
      if (!lookup.holds(index)) break;
      move(index);
    }
    for (; left > 0; --left) move(position_of(load_once(next), lookup));
  }
}

}  // namespace

void gather_directly(const GatherProblem& problem, const Context& context) {
  const Loop<3> loop = problem.loop.narrowed<3>();
  const Workers workers = workers_for(problem, context);
  const TileShape shape = TileShape::of(loop, items_per_tile(problem, workers));
  for_each_tile(loop, shape, workers, [&](const Tile<3>& tile) {
    with_indices(problem.lookups[0], [&](const auto* indices) {
      with_copy_of(problem.item_bytes, problem.is_boolean,
                   [&](auto copy) { gather_tile(problem, indices, tile, copy); });
    });
  });
}

}  // namespace gemcut::cpu
