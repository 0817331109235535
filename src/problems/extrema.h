#pragma once

#include <cstdint>

#include "core/floats.h"
#include "core/key_codec.h"
#include "core/reduction.h"
#include "core/rows.h"
#include "core/shape_class.h"
#include "gemcut/view.h"

namespace gemcut {

/// Which extreme of which dtype. Kernels look for the peak: the greatest element after its bits are
/// flipped, or a NaN. They don't encode keys, because a NaN wins in both directions, and because
/// memory speed needs comparisons at the element's own width.
struct Extreme {
  DType dtype;
  bool is_least;

  /// Negates floats or complements integers for the least, and makes unsigned numbers signed.
  [[nodiscard]] std::int64_t flip() const {
    const KeyCodec codec = KeyCodec::of(dtype, is_least);
    return codec.negative_mask != 0 ? codec.flip & codec.negative_mask : codec.flip;
  }
  [[nodiscard]] Extreme opposite() const { return {dtype, !is_least}; }
};

/// Find each row's extreme. No row is empty, and there is at least one.
struct ExtremaProblem {
  Device device;
  Extreme extreme;
  Reduction input;
  Rows values;           ///< May be absent if there are indices.
  Rows indices;          ///< Of the first occurrence. May be absent.
  Rows opposite_values;  ///< Absent if there are indices.

  [[nodiscard]] ShapeClass shape_class() const {
    const char* const without_indices = opposite_values ? "aminmax" : "amax";
    return ShapeClass::of(
        indices ? "argmax" : without_indices, element_name(is_float(extreme.dtype)),
        input.segments.count > 1 ? "segmented" : input.rows.layout_name(),
        {.bits = 8 * input.rows.width, .length = input.row_size(), .rows = input.rows.count});
  }
};

/// Find the extreme of each prefix of each row, and its last occurrence.
struct RunningExtremaProblem {
  Device device;
  Extreme extreme;
  Rows input;
  Rows values;
  Rows indices;

  [[nodiscard]] ShapeClass shape_class() const {
    return ShapeClass::of("cummax", element_name(is_float(extreme.dtype)), input.layout_name(),
                          {.bits = 8 * input.width, .length = input.length, .rows = input.count});
  }
};

}  // namespace gemcut
