// One array of indices, and the dimension that they choose along.
#pragma once

#include <cstdint>

#include "core/portable.h"
#include "gemcut/index.h"

namespace gemcut {

struct Lookup {
  const void* indices;
  std::int64_t bound;   ///< The dimension's size, at least one.
  std::int64_t stride;  ///< In bytes.
  bool is_narrow;       ///< Whether the indices are int32.
  IndexWrap wrap;

  [[nodiscard]] GEMCUT_PORTABLE bool holds(std::int64_t index) const {
    return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(bound);
  }

  /// What an index stands for, which may still be out of range.
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t wrapped(std::int64_t index) const {
    if (wrap == IndexWrap::modulo && (index < -bound || index >= bound)) index %= bound;
    return index + (wrap == IndexWrap::none ? 0 : index >> 63 & bound);
  }
};

}  // namespace gemcut
