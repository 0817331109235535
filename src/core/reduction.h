// A view and any set of its dimensions to reduce, as rows that each give one result.
#pragma once

#include <array>
#include <cstdint>

#include "core/portable.h"
#include "core/rows.h"
#include "gemcut/view.h"

namespace gemcut {

/// Where the elements of a run stand in their row.
struct Positions {
  std::int64_t first;
  std::int64_t step;

  [[nodiscard]] GEMCUT_PORTABLE std::int64_t of(std::int64_t column) const {
    return first + column * step;
  }
};

/// One stride can't describe every set of dimensions, so a row is made of equal segments. An
/// element is at `rows.offset(row) + segments.offset(segment) + column * rows.step`.
struct Reduction {
  Rows rows;  ///< Its length is that of a segment.
  Rows segments;
  /// The same rows, but with row-major positions among the reduced dimensions in place of
  /// addresses. Positions rise along a segment, but segments come in memory order.
  Rows positions;

  [[nodiscard]] std::int64_t row_size() const { return segments.count * rows.length; }

  [[nodiscard]] GEMCUT_PORTABLE Positions positions_from(std::int64_t segment,
                                                         std::int64_t column) const {
    return {positions.offset(segment) + column * positions.step, positions.step};
  }
};

/// Sorts a non-empty input's dimensions into those that the results keep and those they reduce.
class ReducedDims {
 public:
  ReducedDims(const View& input, const Dims& result_sizes);

  /// Leaves out the reduced dimensions that are expanded, for operations that repeats don't change.
  void drop_repeats(const View& input);

  /// Segments can be longer if positions are not needed; they are then all zero.
  [[nodiscard]] Reduction reduction(const View& input, bool needs_positions) const;
  /// The one-element rows of a result, numbered like those of the input.
  [[nodiscard]] Rows results(const View& result) const;

 private:
  std::array<int, kMaxRank> kept_{};
  std::array<int, kMaxRank> reduced_{};
  int kept_count_ = 0;
  int reduced_count_ = 0;
  Dims position_strides_;
};

}  // namespace gemcut
