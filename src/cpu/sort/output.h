// Writes sorted elements, and what travels with them, to whichever outputs a problem has.
#pragma once

#include <cstdint>

#include "problems/sort.h"

namespace gemcut::cpu {

/// Where one row starts in each operand, in elements.
struct RowOffsets {
  std::int64_t sorted_keys;
  std::int64_t payload;
  std::int64_t sorted_payload;
};

/// Calls `loop(put)`, which must call `put(row's offsets, rank, element, position)` for each
/// element. `put` is made for the outputs at hand, so the loop has no tests in it. It leaves out a
/// payload.
template <class Bits, class Loop>
void write_keys_and_indices(const SortProblem& problem, const Loop& loop) {
  const auto put_key = [keys = problem.sorted_keys.elements<Bits>(),
                        step = problem.sorted_keys.step](const RowOffsets& row, std::int64_t rank,
                                                         Bits element, std::int64_t) {
    keys[row.sorted_keys + rank * step] = element;
  };
  const auto put_index = [indices = problem.sorted_payload.elements<std::int64_t>(),
                          step = problem.sorted_payload.step](const RowOffsets& row,
                                                              std::int64_t rank, Bits,
                                                              std::int64_t position) {
    indices[row.sorted_payload + rank * step] = position;
  };

  if (problem.payload || !problem.sorted_payload) {
    loop(put_key);
  } else if (!problem.sorted_keys) {
    loop(put_index);
  } else {
    loop([=](const RowOffsets& row, std::int64_t rank, Bits element, std::int64_t position) {
      put_key(row, rank, element, position);
      put_index(row, rank, element, position);
    });
  }
}

/// The same, and then `loop(put)` again for the payload, if there is one.
template <class Bits, class Loop>
void write_sorted(const SortProblem& problem, const Loop& loop) {
  write_keys_and_indices<Bits>(problem, loop);
  if (!problem.payload) return;
  with_width(problem.payload.width, [&]<class T>(T) {
    loop([from = problem.payload.elements<T>(), from_step = problem.payload.step,
          to = problem.sorted_payload.elements<T>(), to_step = problem.sorted_payload.step](
             const RowOffsets& row, std::int64_t rank, Bits, std::int64_t position) {
      to[row.sorted_payload + rank * to_step] = from[row.payload + position * from_step];
    });
  });
}

}  // namespace gemcut::cpu
