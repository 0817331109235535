#pragma once

#include "core/variant.h"
#include "cuda/skeletons/reduction_walk.h"
#include "problems/extrema.h"

namespace gemcut::cuda {

/// For problems with indices.
void find_first_peaks(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                      const Context& context, TileSize tile_size);
/// For problems without indices.
void find_bounds(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context, TileSize tile_size);

void find_running_peaks(const RunningExtremaProblem& problem, bool is_across, int least_pieces,
                        const Context& context, TileSize tile_size);

}  // namespace gemcut::cuda
