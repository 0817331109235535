// Makes updates straight from their indices, with no batch in between. That is quickest for narrow
// items, whose cost is mostly reading the indices, as long as no place needs prefetching.
#pragma once

#include "cpu/skeletons/tiles.h"
#include "problems/scatter.h"

namespace gemcut::cpu {

/// Lines of a tile that are updated together. That hides the time which one update of a place
/// takes.
inline constexpr int kLinesInTurn = 4;

/// Makes a tile's updates, and those of each place in order. Throws at a bad index. If the
/// problem `rounds_once`, the output is of float32.
using UpdateTile = void (*)(std::byte* output, const Lookup& lookup, const std::byte* source,
                            const Tile<3>& tile);

/// Null if the problem should go through batches.
UpdateTile direct_kernel_for(const ScatterProblem& problem);

}  // namespace gemcut::cpu
