// Walking from line to line, and writing one.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "core/tile_size.h"
#include "cpu/workers.h"
#include "problems/triangle.h"

namespace gemcut::cpu {

using enum TriangleProblem::Operand;
using Place = TriangleProblem::Place;

inline Workers workers_for(const TriangleProblem& problem, const Context& context,
                           TileSize tile_size) {
  // Some 5 us of copying, counting what it costs to start a line.
  constexpr std::int64_t kGrainBytes = 64 << 10;
  constexpr std::int64_t kBytesPerLine = 64;
  return Workers(context).at_most(
      (problem.count() * problem.width + problem.lines.count * kBytesPerLine) /
      scaled(kGrainBytes, tile_size));
}

/// Calls `visit(start, count)` for each run of evenly spaced lines in a range of them.
template <class Visit>
void for_each_run_of_lines(const TriangleProblem& problem, Range lines, const Visit& visit) {
  problem.lines.for_each_line(lines.begin, lines.size(),
                              [&](std::int64_t /*done*/, const Place& start, std::int64_t count) {
                                visit(problem.origin.moved(start, 1), count);
                              });
}

/// Which of `length` columns are kept, if the first is at `depth`.
inline Range kept_columns(std::int64_t depth, std::int64_t slope, std::int64_t length) {
  if (slope > 0) return {.begin = std::clamp<std::int64_t>(-depth, 0, length), .end = length};
  if (slope < 0) return {.begin = 0, .end = std::clamp<std::int64_t>(depth + 1, 0, length)};
  return {.begin = 0, .end = depth >= 0 ? length : 0};
}

/// For a few vectors' worth, memset's choosing of a method costs more than its stores.
inline void zero_bytes(std::byte* first, std::size_t count) {
  constexpr std::size_t kVector = 16;
  constexpr std::size_t kMostInline = 512;
  if (count < kVector || count > kMostInline) {
    std::memset(first, 0, count);
    return;
  }
  // The last store of each width may overlap the one before.
  if (count <= 2 * kVector) {
    std::memset(first, 0, kVector);
    std::memset(first + count - kVector, 0, kVector);
    return;
  }
  std::byte* const last = first + count - 2 * kVector;
  for (; first < last; first += 2 * kVector) {
    std::memset(first, 0, 2 * kVector);
    asm("");  // Or the compiler turns the loop back into a call.
  }
  std::memset(last, 0, 2 * kVector);
}

template <class T>
void zero_columns(T* line, std::int64_t step, Range columns) {
  if (columns.size() == 0) return;
  if (step == 1) {
    zero_bytes(reinterpret_cast<std::byte*>(line + columns.begin), columns.size() * sizeof(T));
  } else {
#pragma GCC unroll 8
    for (std::int64_t i = columns.begin; i < columns.end; ++i) line[i * step] = T{};
  }
}

/// Copies the `kept` columns, unless `from` is null, and zeroes the others below `length`.
template <class T>
[[gnu::always_inline]] inline void write_line(const T* from, std::int64_t from_step, T* to,
                                              std::int64_t to_step, Range kept,
                                              std::int64_t length) {
  zero_columns(to, to_step, {.begin = 0, .end = kept.begin});
  if (from != nullptr && from_step == 1 && to_step == 1) {
    std::memcpy(to + kept.begin, from + kept.begin, kept.size() * sizeof(T));
  } else if (from != nullptr && to_step == 1) {
#pragma GCC unroll 4
    for (std::int64_t i = kept.begin; i < kept.end; ++i) to[i] = from[i * from_step];
  } else if (from != nullptr) {
    for (std::int64_t i = kept.begin; i < kept.end; ++i) to[i * to_step] = from[i * from_step];
  }
  zero_columns(to, to_step, {.begin = kept.end, .end = length});
}

}  // namespace gemcut::cpu
