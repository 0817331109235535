// The loops of the count family that are compiled once per instruction set.
#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "problems/count.h"

namespace gemcut::cpu {

/// Elements that have no bin are spread over this many spare bins after the last one, so that their
/// increments don't wait for each other.
inline constexpr int kSpareBins = 8;

struct CountKernels {
  /// For elements of this width.
  static const CountKernels& of(int width, Isa isa);

  std::uint64_t (*sum_along)(const void* elements, std::int64_t count, Term term);
  /// Adds to `sums` for each of the rows, which lie side by side.
  void (*sum_across)(const void* elements, std::int64_t step, int rows, int length, Term term,
                     std::uint64_t* sums);
  /// Returns the greatest integer, as `BinProblem::most` has it.
  std::uint64_t (*find_bins)(const BinProblem& problem, std::int64_t first, int count,
                             std::uint32_t* bins);
};

}  // namespace gemcut::cpu
