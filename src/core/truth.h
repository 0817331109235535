#pragma once

#include "core/floats.h"

namespace gemcut {

/// An element is true if any of these bits is set. That is every bit except a float's sign.
constexpr std::uint64_t significant_bits(DType dtype) {
  return ~std::uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_float(dtype) ? 1 : 0));
}

}  // namespace gemcut
