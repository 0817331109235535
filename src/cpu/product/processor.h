#pragma once

#include "gemcut/detail/product.h"

namespace gemcut::cpu {

/// Processors with AMX have bfloat16 dot products too, but do two FMAs sooner than one of those.
inline bool has_quick_pairs() {
  const detail::ProductUnits units = detail::product_units();
  return units.has_bfloat16_dots && !units.has_bfloat16_tiles;
}

}  // namespace gemcut::cpu
