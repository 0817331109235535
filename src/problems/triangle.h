#pragma once

#include <cstdint>
#include <cstdlib>
#include <span>

#include "core/loop.h"
#include "core/portable.h"
#include "core/shape_class.h"
#include "gemcut/view.h"

namespace gemcut {

/// Copy the elements inside a triangle, and zero the others. There is at least one element.
struct TriangleProblem {
  /// The depth is how many diagonals inside the triangle an element lies: it is kept unless that is
  /// negative. Being linear like the offsets, it lets kernels walk dimensions without knowing which
  /// is which.
  enum Operand : std::uint8_t { kInput, kOutput, kDepth };
  using Place = Offsets<3>;

  Device device;
  const void* input = nullptr;  ///< Null in place.
  void* output = nullptr;
  int width = 0;  ///< Bytes per element, up to 16.
  Place origin{};
  /// The output's fastest axis, and the loop over the starts of lines, in its memory order.
  Loop<3>::Axis line;
  Loop<3> lines;

  [[nodiscard]] std::int64_t count() const { return line.size * lines.count; }

  [[nodiscard]] ShapeClass shape_class() const {
    const char* const copied = is_transposed() ? "transposed" : "copied";
    return ShapeClass::of("triangle", "bits", input == nullptr ? "in-place" : copied,
                          {.bits = 8 * width, .length = line.size, .rows = lines.count});
  }

  [[nodiscard]] std::span<std::byte> updated_bytes() const {
    if (input != nullptr) return {};
    Loop<3> all = lines;
    all.add(line.size, line.step);
    return all.reach(kOutput).bytes_from(output, width);
  }

  /// The axis of `lines` along which the input's elements lie closest, if not at one address; or
  /// -1 if they lie no closer along any than along a line.
  [[nodiscard]] int closest_input_axis() const {
    int closest = -1;
    std::int64_t least = std::abs(line.step[kInput]);
    for (int axis = 0; axis < lines.rank; ++axis) {
      const std::int64_t distance = std::abs(lines.axes[axis].step[kInput]);
      if (distance != 0 && distance < least) {
        closest = axis;
        least = distance;
      }
    }
    return closest;
  }

  [[nodiscard]] bool is_transposed() const { return closest_input_axis() >= 0; }

  /// The same problem, with successive lines as close in the input as they can be.
  [[nodiscard]] TriangleProblem with_lines_in_input_order() const {
    TriangleProblem reordered = *this;
    std::swap(reordered.lines.axes[0], reordered.lines.axes[std::max(closest_input_axis(), 0)]);
    return reordered;
  }
};

}  // namespace gemcut
