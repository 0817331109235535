// Counts each row's keys in a few windows of bins; see gemcut/detail/key_histogram.h.
#pragma once

#include "core/key_codec.h"
#include "core/rows.h"

namespace gemcut {

/// There is at least one element, and one window.
struct KeyHistogramProblem {
  Device device;
  KeyCodec codec;
  Rows keys;
  const std::int64_t* starts;
  int windows;
  int bins;
  int shift;
  std::int64_t* counts;

  /// Where a key is counted among its row's `windows * bins` counts, or -1.
  [[nodiscard]] GEMCUT_PORTABLE int slot_of(const std::int64_t* row_starts,
                                            std::int64_t key) const {
    // The first window that doesn't end before the key.
    int low = 0;
    for (int high = windows - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (key < row_starts[middle] ||
          bin_of(row_starts[middle], key) < static_cast<std::uint64_t>(bins)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    const std::uint64_t bin = bin_of(row_starts[low], key);
    return bin < static_cast<std::uint64_t>(bins) ? low * bins + static_cast<int>(bin) : -1;
  }

 private:
  [[nodiscard]] GEMCUT_PORTABLE std::uint64_t bin_of(std::int64_t start, std::int64_t key) const {
    return (static_cast<std::uint64_t>(key) - static_cast<std::uint64_t>(start)) >> shift;
  }
};

}  // namespace gemcut
