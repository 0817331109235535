#pragma once

#include "core/variant.h"
#include "cpu/skeletons/reduce.h"
#include "problems/extrema.h"

namespace gemcut::cpu {

/// For problems with indices.
void find_first_peaks(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                      const Context& context, TileSize tile_size);
/// The same, for rows of one element.
void copy_lone_peaks(const ExtremaProblem& problem, const Context& context);
/// The same, for floats; best if most rows have an early NaN.
bool fits_first_nan(const ExtremaProblem& problem);
bool suits_first_nan(const ExtremaProblem& problem);
void find_first_nans(const ExtremaProblem& problem, const Context& context);
/// For problems without indices.
void find_bounds(const ExtremaProblem& problem, ReductionWalk walk, int least_pieces,
                 const Context& context, TileSize tile_size);

void find_running_peaks(const RunningExtremaProblem& problem, bool is_across, int least_pieces,
                        const Context& context, TileSize tile_size);

}  // namespace gemcut::cpu
