// Internal: what the adapter must know of the processor to choose between stock's products and
// ours.
#pragma once

#include "gemcut/detail/export.h"

namespace gemcut::detail {

/// On x86, all are false unless AVX-512 is in use.
struct ProductUnits {
  bool is_amd = false;
  bool has_byte_dots = false;
  bool has_bfloat16_dots = false;
  bool has_bfloat16_tiles = false;
  bool has_float16_tiles = false;
};

GEMCUT_API ProductUnits product_units();

}  // namespace gemcut::detail
