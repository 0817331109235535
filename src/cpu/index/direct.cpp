// One lookup: each index is read, checked and used in one step, so the indices stream past once.
// The processor overlaps the misses of narrow items by itself, and wide ones are prefetched.

#include <type_traits>

#include "cpu/index/shares.h"
#include "cpu/index/variants.h"
#include "cpu/skeletons/items.h"
#include "cpu/skeletons/lookups.h"
#include "cpu/skeletons/tiles.h"

namespace gemcut::cpu {
namespace {

using enum GatherProblem::Operand;

constexpr std::int64_t kItemsAhead = 8;

/// Lines that have the same indices are gathered this many at a time.
constexpr int kSharingLines = 4;

/// Sharing doesn't pay if the L1 cache can hold one line's table but not the tables of all the
/// sharing lines.
bool pays_to_share(const GatherProblem& problem) {
  constexpr std::int64_t kCachedBytes = 24 << 10;
  const std::int64_t table = problem.table_bytes();
  return table > kCachedBytes || kSharingLines * table <= kCachedBytes;
}

/// Each line has one index, as where rows are not contiguous.
template <class Copy>
[[gnu::noinline]] void copy_line(std::byte* to, const std::byte* from, const Tile<3> tile,
                                 Copy copy) {
  if constexpr (std::is_empty_v<Copy>) {
    // An expanded row is one item many times, which the compiler writes a vector at a time.
    if (tile.along[kInput] == 0 && tile.along[kOutput] == Copy::kBytes) {
      std::byte item[Copy::kBytes];
      copy(item, from);
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < tile.length; ++i) copy(to + i * Copy::kBytes, item);
      return;
    }
  }
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < tile.length; ++i) {
    copy(to + i * tile.along[kOutput], from + i * tile.along[kInput]);
  }
}

/// The commonest line: indices, table and output are all contiguous. Constant steps halve its
/// instructions, so twice as many misses overlap. It stops before an index that is not in range.
template <std::int64_t Bytes, class Index>
[[gnu::noinline]] std::int64_t gather_dense_line(std::byte* to, const std::byte* from,
                                                 const Index* indices, std::int64_t length,
                                                 std::uint64_t bound) {
  constexpr std::int64_t kGroup = 8;
  constexpr std::int64_t kAhead = 64;
  constexpr std::int64_t kCachedBytes = 256 << 10;
  const auto gather_group = [&](std::int64_t first) {
#pragma GCC unroll 8
    for (std::int64_t i = first; i < first + kGroup; ++i) {
      const auto index = static_cast<std::uint64_t>(load_once(indices + i));
      if (index >= bound) [[unlikely]] {
        return false;
      }
      std::memcpy(to + i * Bytes, from + index * Bytes, Bytes);
    }
    return true;
  };
  std::int64_t done = 0;
  for (; bound > kCachedBytes / Bytes && done + kAhead + kGroup <= length; done += kGroup) {
#pragma GCC unroll 8
    for (std::int64_t i = done + kAhead; i < done + kAhead + kGroup; ++i) {
      prefetch_unchecked(from, static_cast<std::uint64_t>(indices[i]) * Bytes);
    }
    if (!gather_group(done)) return done;
  }
  while (done + kGroup <= length && gather_group(done)) done += kGroup;
  return done;
}

/// Returns how many of the tile's lines it has done.
template <class Index, class Copy>
[[gnu::noinline]] std::int64_t gather_sharing_lines(const GatherProblem& problem,
                                                    const Index* indices, const Tile<3> tile,
                                                    Copy copy) {
  const Lookup lookup = problem.lookups[0];
  std::int64_t line = 0;
  for (; line + kSharingLines <= tile.lines; line += kSharingLines) {
    const Offsets<3> start = tile.start.moved(tile.across, line);
    auto* to = static_cast<std::byte*>(problem.output) + start[kOutput];
    const auto* const from = static_cast<const std::byte*>(problem.input) + start[kInput];
    const Index* next = indices + start[kIndices];
    for (std::int64_t left = tile.length; left > 0; --left) {
      const std::int64_t index = load_once(next);
      const std::byte* const item =
          from + (lookup.holds(index) ? index : position_of(index, lookup)) * lookup.stride;
      for (int i = 0; i < kSharingLines; ++i) {
        copy(to + i * tile.across[kOutput], item + i * tile.across[kInput]);
      }
      to += tile.along[kOutput];
      next += tile.along[kIndices];
    }
  }
  return line;
}

template <class Index, class Copy>
[[gnu::noinline]] void gather_tile(const GatherProblem& problem, const Index* indices,
                                   const Tile<3>& tile, Copy copy) {
  // Locals, since the compiler must assume that a store of bytes changes anything else.
  const Lookup lookup = problem.lookups[0];
  const Offsets<3> step = tile.along;
  const std::int64_t item_bytes = problem.item_bytes;
  std::int64_t line = 0;
  if constexpr (std::is_empty_v<Copy>) {  // Only such narrow items cost less than their indices.
    if (tile.across[kIndices] == 0 && step[kIndices] != 0 && step[kInput] == 0 &&
        pays_to_share(problem)) {
      line = gather_sharing_lines(problem, indices, tile, copy);
    }
  }
  for (; line < tile.lines; ++line) {
    const Offsets<3> start = tile.start.moved(tile.across, line);
    auto* to = static_cast<std::byte*>(problem.output) + start[kOutput];
    const auto* from = static_cast<const std::byte*>(problem.input) + start[kInput];
    const Index* next = indices + start[kIndices];
    if (step[kIndices] == 0) {
      copy_line(to, from + position_of(load_once(next), lookup) * lookup.stride, tile, copy);
      continue;
    }
    std::int64_t left = tile.length;
    if constexpr (std::is_empty_v<Copy>) {
      if (step == Offsets<3>{Copy::kBytes, 0, 1} && lookup.stride == Copy::kBytes) {
        const std::int64_t done =
            gather_dense_line<Copy::kBytes>(to, from, next, left, lookup.bound);
        to += done * Copy::kBytes;
        next += done;
        left -= done;
      }
    }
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
  TileShape shape = TileShape::of(loop, items_per_tile(problem, workers));
  if (shape.across > 0 && shape.across == problem.shared_axis() &&
      loop.axes[shape.across].size >= 2 * kSharingLines * workers.size()) {
    shape.most_lines = round_up<std::int64_t>(shape.most_lines, kSharingLines);
  }
  for_each_tile(loop, shape, workers, [&](const Tile<3>& tile) {
    with_indices(problem.lookups[0], [&](const auto* indices) {
      with_copy_of(problem.item_bytes, problem.is_boolean,
                   [&](auto copy) { gather_tile(problem, indices, tile, copy); });
    });
  });
}

}  // namespace gemcut::cpu
