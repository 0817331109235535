// Walks a loop in any order, in tiles of two of its axes that threads share out. A kernel so gets
// long lines whatever the shape, and pays for finding its place once in a tile.
#pragma once

#include <algorithm>

#include "core/loop.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

template <int N>
struct Tile {
  Offsets<N> start;
  std::int64_t length;
  Offsets<N> along;
  std::int64_t lines;
  Offsets<N> across;
};

struct TileShape {
  int along;
  int across;  ///< -1 for none.
  std::int64_t most_length;
  std::int64_t most_lines;

  /// Lines follow the first axis unless it is short. Then they follow the first that is long, in
  /// tiles that are small enough for the cache to join their accesses.
  template <int N>
  static TileShape of(const Loop<N>& loop, std::int64_t elements) {
    constexpr std::int64_t kShort = 12;
    constexpr std::int64_t kCachedLength = 256;
    int along = 0;
    for (int axis = 1; axis < loop.rank && loop.axes[along].size < kShort; ++axis) {
      if (loop.axes[axis].size > loop.axes[along].size) along = axis;
    }
    if (along > 0) return {along, 0, std::clamp<std::int64_t>(elements, 1, kCachedLength), kShort};
    const std::int64_t length = std::clamp<std::int64_t>(elements, 1, loop.axes[0].size);
    return {0, loop.rank > 1 ? 1 : -1, length, std::max<std::int64_t>(elements / length, 1)};
  }
};

/// Calls `visit(tile)` for each tile.
template <int N, class Visit>
void for_each_tile(const Loop<N>& loop, const TileShape& shape, const Workers& workers,
                   const Visit& visit) {
  using Axis = typename Loop<N>::Axis;
  const Axis along = loop.axes[shape.along];
  const Axis across = shape.across >= 0 ? loop.axes[shape.across] : Axis{.size = 1};
  if (along.size * across.size == loop.count && along.size <= shape.most_length &&
      across.size <= shape.most_lines) {
    return visit(Tile<N>{{}, along.size, along.step, across.size, across.step});
  }

  // Two more operands count the columns and the lines before a tile.
  Loop<N + 2> corners;
  for (int axis = 0; axis < loop.rank; ++axis) {
    std::int64_t side = axis == shape.across ? shape.most_lines : 1;
    if (axis == shape.along) side = shape.most_length;
    Offsets<N + 2> step{};
    for (int i = 0; i < N; ++i)
      step[i] = side < loop.axes[axis].size ? loop.axes[axis].step[i] * side : 0;
    step[N] = axis == shape.along ? side : 0;
    step[N + 1] = axis == shape.across ? side : 0;
    corners.add(ceil_div(loop.axes[axis].size, side), step);
  }
  const Workers team = workers.at_most(corners.count);
  Dealer dealer(corners.count, team);
  team.run([&](int worker) {
    dealer.drain(worker, [&](std::int64_t number) {
      const Offsets<N + 2> corner = corners.place_of(number);
      Tile<N> tile{.length = std::min(shape.most_length, along.size - corner[N]),
                   .along = along.step,
                   .lines = std::min(shape.most_lines, across.size - corner[N + 1]),
                   .across = across.step};
      std::copy_n(corner.of, N, tile.start.of);
      visit(tile);
    });
  });
}

}  // namespace gemcut::cpu
