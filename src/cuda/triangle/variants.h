#pragma once

#include "core/variant.h"
#include "problems/triangle.h"

namespace gemcut::cuda {

/// An output whose elements can be written 16 bytes at a time.
bool fits_packs(const TriangleProblem& problem);
void keep_by_packs(const TriangleProblem& problem, const Context& context, TileSize tile_size);
/// Any layout.
void keep_by_elements(const TriangleProblem& problem, const Context& context);

/// An input that lies in another order than the output.
void keep_by_transposing(const TriangleProblem& problem, const Context& context);

}  // namespace gemcut::cuda
