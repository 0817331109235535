// The setting that the tuner varies within one algorithm. It never changes a result.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gemcut/context.h"

namespace gemcut {

/// How much work one thread, team or task takes at a time.
enum class TileSize : std::uint8_t { small, usual, large };

/// Half, all or twice of a tile's usual measure.
template <class T>
constexpr T scaled(T usual, TileSize size) {
  if (size == TileSize::small) return std::max<T>(usual / 2, 1);
  return size == TileSize::large ? 2 * usual : usual;
}

/// For what shrinks as tiles grow, such as the number of threads that share a row.
constexpr TileSize inverse(TileSize size) {
  return static_cast<TileSize>(static_cast<int>(TileSize::large) - static_cast<int>(size));
}

/// Makes a variant's `run` of a kernel that takes a tile size.
template <auto Kernel, TileSize Size = TileSize::usual, class Problem>
void tiled(const Problem& problem, const Context& context) {
  Kernel(problem, context, Size);
}

}  // namespace gemcut
