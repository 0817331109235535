#pragma once

#include "gemcut/detail/product.h"

namespace gemcut::cpu {

/// Processors with AMX have bfloat16 dot products too, but there two FMAs are quicker than one such
/// instruction.
inline bool has_quick_pairs() {
  const detail::ProductUnits units = detail::product_units();
  return units.has_bfloat16_dots && !units.has_bfloat16_tiles;
}

}  // namespace gemcut::cpu
