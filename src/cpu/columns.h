// Reads and writes many rows a column at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/rows.h"
#include "cpu/workers.h"

namespace gemcut::cpu {

/// Packs `count` elements that lie `step` apart.
template <class T>
void copy_strided(const T* __restrict from, std::int64_t step, std::int64_t count,
                  T* __restrict to) {
  const auto with_step = [&](auto known_step) {
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < count; ++i) to[i] = from[i * known_step];
  };
  // The compiler turns these into a copy and shuffles.
  if (step == 1) return with_step(std::integral_constant<int, 1>());
  if (step == 2) return with_step(std::integral_constant<int, 2>());
  if (step == 4) return with_step(std::integral_constant<int, 4>());
  with_step(step);
}

/// Copies `length` columns of some rows, whose offsets count from `data`. Column i goes to
/// `to + i * pitch`.
template <class T>
void lay_side_by_side(const Rows& rows, const T* data, Range which, std::int64_t length, T* to,
                      std::int64_t pitch) {
  // A shorter run of evenly spaced rows is quicker to copy one row at a time.
  constexpr std::int64_t kLeastRun = 8;
  const std::int64_t step = rows.step;
  const std::int64_t stride = rows.pitch();
  rows.for_each_run(which.begin, which.size(), [=](auto done, auto start, std::int64_t run) {
    if (run < kLeastRun) {
      for (std::int64_t row = 0; row < run; ++row) {
        const T* const from = data + start + row * stride;
        for (std::int64_t i = 0; i < length; ++i) to[i * pitch + done + row] = from[i * step];
      }
      return;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      const T* const from = data + start + i * step;
      // There may be too many columns for the processor to prefetch.
      if (stride == 1) __builtin_prefetch(from + 2 * run);
      copy_strided(from, stride, run, to + i * pitch + done);
    }
  });
}

/// Writes `value_of(i)` to one column of row `first_row + i`, for each i below `count`.
template <class T, class ValueOf>
void write_column(const Rows& rows, std::int64_t first_row, std::int64_t count, std::int64_t column,
                  ValueOf value_of) {
  T* const data = rows.elements<T>() + column * rows.step;
  const std::int64_t stride = rows.pitch();
  rows.for_each_run(first_row, count, [=](auto done, auto start, std::int64_t run) {
    T* const to = data + start;
    if (stride == 1) {
      for (std::int64_t i = 0; i < run; ++i) to[i] = value_of(done + i);
    } else {
      for (std::int64_t i = 0; i < run; ++i) to[i * stride] = value_of(done + i);
    }
  });
}

inline void copy_first_column(const Rows& from, const Rows& to, Range which) {
  constexpr std::int64_t kBlock = 1024;
  with_width(from.width, [&]<class Bits>(Bits) {
    std::array<Bits, kBlock> block;
    for (std::int64_t first = which.begin; first < which.end; first += kBlock) {
      const std::int64_t count = std::min(kBlock, which.end - first);
      lay_side_by_side(from, from.elements<Bits>(), {first, first + count}, 1, block.data(), 0);
      write_column<Bits>(to, first, count, 0, [&](std::int64_t row) { return block[row]; });
    }
  });
}

}  // namespace gemcut::cpu
