#pragma once

#include "core/variant.h"
#include "problems/triangle.h"

namespace gemcut::cpu {

/// Any layout.
void keep_by_lines(const TriangleProblem& problem, const Context& context, TileSize tile_size);

/// An input that lies in another order than the output. Large tiles are the usual ones.
void keep_by_transposing(const TriangleProblem& problem, const Context& context,
                         TileSize tile_size);

}  // namespace gemcut::cpu
