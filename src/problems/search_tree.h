// Sorted keys, laid out so that a search reads one aligned node at each level.
//
// A node has `NodeKeys` keys and one child more. Of each run of that many more keys, level 0 holds
// all but the last; of those that are left, level 1 does the same; and so on. What remains after
// the last level is the top, a plain sorted array. A search counts the keys below its bound in the
// top, and then extends that count by one digit in each level.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace gemcut {

template <int NodeKeys>
struct SearchTree {
  static constexpr int kFanOut = NodeKeys + 1;
  static constexpr int kMaxLevels = 24;

  std::int64_t length;
  int levels = 0;
  std::int64_t top_size;
  /// Where each level's slots start. The top follows the last.
  std::int64_t starts[kMaxLevels + 1]{};

  /// With as few levels as leave at most `max_top_size` keys.
  SearchTree(std::int64_t keys, std::int64_t max_top_size) : length(keys), top_size(keys) {
    for (; top_size > max_top_size; ++levels) {
      top_size /= kFanOut;
      starts[levels + 1] = starts[levels] + (top_size + 1) * NodeKeys;
    }
  }

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t slots() const { return starts[levels] + top_size; }

  /// The rank of the key in a slot. Slots with `length` or more must hold the largest key there is.
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t rank_in(std::int64_t slot) const {
    int level = 0;
    std::int64_t spacing = 1;
    for (; level < levels && slot >= starts[level + 1]; ++level) spacing *= kFanOut;
    const std::int64_t own = slot - starts[level];
    return ((level < levels ? own + own / NodeKeys : own) + 1) * spacing - 1;
  }
};

}  // namespace gemcut
