// Rows whose answer is their first NaN. With missing values that comes early, and the rest of the
// row need not be read.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/key_codec.h"
#include "core/rows.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// The position of the first NaN among the first `limit` elements of a row, or `limit` if there is
/// none.
template <class Bits>
[[gnu::always_inline]] inline std::int64_t first_nan(const Bits* row, std::int64_t step,
                                                     std::int64_t limit, const KeyCodec& codec) {
  constexpr int kBlock = sizeof(Bits) == 8 ? 8 : 16;
  static constexpr auto kFlags = [] {
    std::array<Bits, kBlock> flags{};
    for (int j = 0; j < kBlock; ++j) flags[j] = static_cast<Bits>(Bits{1} << j);
    return flags;
  }();
  const auto mask = static_cast<Bits>(codec.magnitude_mask);
  const auto infinity = static_cast<Bits>(codec.max_magnitude);
  if ((row[0] & mask) > infinity) return 0;
  std::int64_t i = 0;
  for (; step == 1 && i + kBlock <= limit; i += kBlock) {
    Bits nans = 0;  // With no comparison, the compiler makes vectors of it on any processor.
#pragma GCC unroll 1
    for (int j = 0; j < kBlock; ++j) {
      const auto borrow = static_cast<std::make_signed_t<Bits>>(infinity - (row[i + j] & mask));
      nans |= (borrow >> (8 * sizeof(Bits) - 1)) & kFlags[j];
    }
    if (nans != 0) return i + std::countr_zero(nans);
  }
  while (i < limit && (row[i * step] & mask) <= infinity) ++i;
  return i;
}

/// Calls `visit(row, its elements, first NaN)`. Little of each row is read, so most of the time
/// goes to fetching its start.
template <class Bits>
void for_each_first_nan(const Rows& rows, Range range, KeyCodec codec, const auto& visit) {
  constexpr std::int64_t kRowsAhead = 4;
  const std::int64_t step = rows.step;
  const std::int64_t length = rows.length;
  const std::int64_t pitch = rows.axes[0].step[0];
  rows.for_each_run(range.begin, range.size(),
                    [&](std::int64_t done, std::int64_t start, std::int64_t run) {
                      const Bits* const first = rows.elements<Bits>() + start;
                      for (std::int64_t i = 0; i < run; ++i) {
                        __builtin_prefetch(first + std::min(i + kRowsAhead, run - 1) * pitch);
                        visit(range.begin + done + i, first + i * pitch,
                              first_nan(first + i * pitch, step, length, codec));
                      }
                    });
}

/// Whether a few rows all have a NaN among their first `limit` elements. Data with none pays for
/// reading at most one element in 512.
inline bool has_early_nans(const Rows& rows, std::int64_t limit, const KeyCodec& codec) {
  constexpr std::int64_t kProbes = 4;
  limit = std::min(limit, rows.count * rows.length / 512);
  if (!codec.is_float() || limit < 16) return false;
  return with_width(rows.width, [&]<class Bits>(Bits) {
    for (std::int64_t probe = 0; probe < std::min(kProbes, rows.count); ++probe) {
      const std::int64_t row = rows.count < kProbes ? probe : rows.count / kProbes * probe;
      if (first_nan(rows.elements<Bits>() + rows.offset(row), rows.step, limit, codec) == limit) {
        return false;
      }
    }
    return true;
  });
}

}  // namespace gemcut::cpu
