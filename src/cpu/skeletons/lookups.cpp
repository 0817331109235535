#include "cpu/skeletons/lookups.h"

#include <string>

#include "cpu/skeletons/tiles.h"
#include "gemcut/error.h"

namespace gemcut::cpu {

void refuse_index(std::int64_t index, std::int64_t bound) {
  throw Error(Error::Kind::out_of_range, "index " + std::to_string(index) +
                                             " is out of range for a dimension of size " +
                                             std::to_string(bound));
}

void check_indices(const Lookup& lookup, const Loop<1>& loop, const Context& context) {
  constexpr std::int64_t kGrain = 1 << 14;
  Loop<1> distinct;
  for (const auto& [size, step] : std::span(loop.axes, loop.rank)) {
    if (step[0] != 0) distinct.add(size, step);
  }
  const Workers workers = Workers(context).at_most(distinct.count / kGrain);
  for_each_tile(distinct, TileShape::of(distinct, kGrain), workers, [&](const Tile<1>& tile) {
    with_indices(lookup, [&](const auto* indices) {
      for (std::int64_t line = 0; line < tile.lines; ++line) {
        const auto* index = indices + tile.start[0] + line * tile.across[0];
        // A quick test that any processor can vectorise: a clear top bit means that all are in
        // range.
        std::uint64_t signs = tile.along[0] == 1 ? 0 : ~std::uint64_t{0};
        const std::uint64_t last = lookup.bound - 1;
        for (std::int64_t i = 0; i < tile.length && tile.along[0] == 1; ++i) {
          const std::uint64_t own = std::int64_t{index[i]};
          signs |= own | (last - own);
        }
        for (std::int64_t i = 0; i < tile.length && signs >> 63 != 0; ++i) {
          if (!lookup.holds(index[i * tile.along[0]]))
            position_of(index[i * tile.along[0]], lookup);
        }
      }
    });
  });
}

}  // namespace gemcut::cpu
