#pragma once

#include "core/checks.h"
#include "gemcut/layout.h"

namespace gemcut {

inline void check_windows(std::string_view op, const Windows& windows) {
  for (const auto& [size, stride, padding, dilation] : windows) {
    require(std::min({size, stride, padding + 1, dilation}) > 0 &&
                std::max({size, stride, padding, dilation}) < 1 << 24,
            op, "a window's numbers must be positive, but for its padding, and below 2^24");
  }
}

}  // namespace gemcut
