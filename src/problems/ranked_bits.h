// A bitmap that knows how many bits are set below any bit. It numbers the keys that occur in a
// small range, and the places where runs start.
#pragma once

#include <bit>
#include <cstdint>

#include "core/portable.h"

namespace gemcut {

GEMCUT_PORTABLE int count_bits(std::uint64_t word) {
#ifdef __CUDA_ARCH__
  return __popcll(word);
#else
  return std::popcount(word);
#endif
}

GEMCUT_PORTABLE int lowest_bit(std::uint64_t word) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(word)) - 1;
#else
  return std::countr_zero(word);
#endif
}

/// The last place from `start` on before `holds` stops holding, in steps that double and then
/// halve.
template <class Holds>
GEMCUT_PORTABLE std::int64_t last_where(std::int64_t start, const Holds& holds) {
  std::int64_t reach = 1;
  for (; holds(start + reach); reach *= 2) start += reach;
  while ((reach /= 2) > 0) start += holds(start + reach) ? reach : 0;
  return start;
}

struct RankedBits {
  static constexpr int kCellBits = 64;

  struct alignas(16) Cell {
    std::uint64_t bits;
    std::int64_t before;  ///< Set bits in all earlier cells.

    [[nodiscard]] GEMCUT_PORTABLE std::int64_t rank(std::uint64_t bit) const {
      return before + count_bits(bits & ((std::uint64_t{1} << bit % kCellBits) - 1));
    }
    [[nodiscard]] GEMCUT_PORTABLE bool has(std::uint64_t bit) const {
      return (bits >> bit % kCellBits & 1) != 0;
    }
  };

  Cell* cells = nullptr;
  std::int64_t size = 0;   ///< In bits.
  std::int64_t total = 0;  ///< Set bits.

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t cell_count() const {
    return ceil_div(size, kCellBits);
  }
  [[nodiscard]] GEMCUT_PORTABLE Cell cell_of(std::uint64_t bit) const {
    return cells[bit / kCellBits];
  }

  /// The next set bit after the set bit `bit`, or `size`.
  [[nodiscard]] GEMCUT_PORTABLE std::int64_t next_after(std::int64_t bit) const {
    std::int64_t low = bit / kCellBits;
    const Cell own = cells[low];
    const std::uint64_t above = own.bits >> bit % kCellBits >> 1;
    if (above != 0) return bit + 1 + lowest_bit(above);
    const std::int64_t rank = own.rank(bit) + 1;
    if (rank == total) return size;
    // It is in the last cell that has no more bits before it than that.
    low = last_where(
        low, [&](std::int64_t cell) { return cell < cell_count() && cells[cell].before <= rank; });
    return low * kCellBits + lowest_bit(cells[low].bits);
  }
};

}  // namespace gemcut
