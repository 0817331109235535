#pragma once

#include <cstdint>

namespace gemcut::cpu {

/// The running results of this many rows stay in the L1 cache.
template <class Element>
inline constexpr int kMaxBlockRows = sizeof(Element) == 8 ? 1024 : 2048;

/// Some columns of rows that lie side by side, so that a vector holds one column of several rows.
template <class Element>
struct Block {
  const Element* first;
  std::int64_t step;
  int rows;
  int length;

  [[nodiscard]] const Element* at(int row, std::int64_t column) const {
    return first + column * step + row;
  }
};

}  // namespace gemcut::cpu
