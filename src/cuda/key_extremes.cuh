// The least and the greatest key of an input, as blocks gather them in device memory.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace gemcut::cuda {

/// All zeros means that no key has been seen, so clearing its memory initialises it.
struct KeyExtremes {
  unsigned long long below_top;     ///< How far the least key lies below the largest there is.
  unsigned long long above_bottom;  ///< And the greatest above the smallest.

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t least() const {
    return static_cast<std::int64_t>(below_top ^ INT64_MAX);
  }
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t greatest() const {
    return static_cast<std::int64_t>(above_bottom ^ INT64_MIN);
  }
  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t span() const {
    return static_cast<std::uint64_t>(greatest()) - static_cast<std::uint64_t>(least());
  }

  __device__ void include(std::int64_t low, std::int64_t high) {
    atomicMax(&below_top, static_cast<std::uint64_t>(low) ^ INT64_MAX);
    atomicMax(&above_bottom, static_cast<std::uint64_t>(high) ^ INT64_MIN);
  }
};

}  // namespace gemcut::cuda
