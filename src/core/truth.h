#pragma once

#include "core/floats.h"

namespace gemcut {

/// The bits of which any one makes an element true: all but a float's sign.
constexpr std::uint64_t significant_bits(DType dtype) {
  return ~std::uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_float(dtype) ? 1 : 0));
}

}  // namespace gemcut
