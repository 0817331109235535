// The loops of the row-wise skeleton that are compiled once per instruction set.
#pragma once

#include <cstdint>

#include "cpu/isa.h"
#include "problems/reduce.h"

namespace gemcut::cpu {

/// The widest vector has this many lanes. No strip is shorter.
inline constexpr int kLeastStrip = 16;

/// Contiguous runs of numbers. Each is part of a row, or holds one element of many rows.
struct Strips {
  void* data = nullptr;
  std::int64_t pitch = 0;
  /// A mask for places in a strip of weights. If it is zero, the first vector stands for all.
  int places = -1;
};

/// The memory that the next call will need. A kernel asks for it bit by bit, so that it arrives
/// while the kernel computes. Steps count bytes.
struct Upcoming {
  const std::byte* first;
  std::int64_t row_step;
  std::int64_t element_step;
};

struct StripSizes {
  bool lie_across;  ///< Whether each strip holds one element of many rows.
  int count;
  int length;
  Upcoming upcoming;
};

/// A `Folded` for each row.
struct FoldedRows {
  double* centers;
  double* sums;
  double* squares;
};

/// An `Outcome` for each row. The arrays that rewrite rows are of the lanes' dtype.
struct RowOutcomes {
  double* results;
  double* others;
  void* centers;
  void* scales;
  void* scale_rests;  ///< What rounding took from a scale, which would skew its whole row.
  void* shifts;
};

struct RowKernels {
  /// The strips are float32 or float64 and the lanes no narrower, or bfloat16 with float32 lanes.
  static const RowKernels& of(DType strips, DType lanes, Isa isa);

  /// If `terms` has data, a fold of exponentials leaves them there, in the lanes' dtype.
  void (*fold)(const Recipe& recipe, StripSizes sizes, Strips input, Strips terms,
               FoldedRows folded);
  void (*merge)(Fold fold, int rows, FoldedRows totals, double count, FoldedRows more,
                double more_count);
  void (*finish)(const Recipe& recipe, int rows, FoldedRows totals, double count,
                 RowOutcomes outcomes);
  /// Not for float32 strips with wider lanes. The weight and the bias are of the lanes' dtype, or
  /// have no data. `Finish::quotient` scales a fold's terms.
  void (*rewrite)(Finish finish, StripSizes sizes, RowOutcomes outcomes, Strips input,
                  Strips weight, Strips bias, Strips output);
};

}  // namespace gemcut::cpu
