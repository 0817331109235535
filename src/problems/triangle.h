#pragma once

#include <cstdint>

#include "core/portable.h"
#include "core/shape_class.h"
#include "gemcut/view.h"

namespace gemcut {

/// A place in both arrays, or a step from one place to another.
struct Place {
  std::int64_t input = 0;
  std::int64_t output = 0;
  /// How many diagonals inside the triangle: the element is kept unless this is negative. Being
  /// linear like the offsets, it lets kernels walk dimensions without knowing which is which.
  std::int64_t depth = 0;

  [[nodiscard]] GEMCUT_PORTABLE Place moved(const Place& step, std::int64_t times) const {
    return {.input = input + step.input * times,
            .output = output + step.output * times,
            .depth = depth + step.depth * times};
  }

  bool operator==(const Place&) const = default;
};

/// Copy the elements inside a triangle, and zero the others. There is at least one element.
struct TriangleProblem {
  struct Axis {
    std::int64_t size = 1;
    Place step;
  };

  Device device;
  const void* input = nullptr;  ///< Null in place.
  void* output = nullptr;
  int width = 0;  ///< Bytes per element, up to 16.
  std::int64_t count = 1;
  Place origin;
  /// In the output's memory order, and at least two. A line is a run along the first.
  int rank = 0;
  Axis axes[kMaxRank]{};

  [[nodiscard]] ShapeClass shape_class() const;

  [[nodiscard]] std::int64_t line_length() const { return axes[0].size; }
  [[nodiscard]] std::int64_t line_count() const { return count / line_length(); }

  /// The axis along which the input's elements lie closest, if not at one address.
  [[nodiscard]] int closest_input_axis() const {
    const auto distance = [&](int axis) {
      const std::int64_t step = axes[axis].step.input;
      return step < 0 ? -step : step;
    };
    int closest = 0;
    for (int axis = 1; axis < rank; ++axis) {
      if (distance(axis) != 0 && distance(axis) < distance(closest)) closest = axis;
    }
    return closest;
  }

  /// The same problem, with successive lines as close in the input as they can be.
  [[nodiscard]] TriangleProblem with_lines_in_input_order() const {
    TriangleProblem reordered = *this;
    if (const int closest = closest_input_axis(); closest > 1) {
      reordered.axes[1] = axes[closest];
      reordered.axes[closest] = axes[1];
    }
    return reordered;
  }
};

struct alignas(16) WideElement {
  std::uint64_t halves[2];
};

/// `with_width`, for a triangle's elements.
template <class Function>
void with_element(const TriangleProblem& problem, const Function& function) {
  if (problem.width == sizeof(WideElement)) return function(WideElement{});
  with_width(problem.width, function);
}

}  // namespace gemcut
