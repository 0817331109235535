#include "core/shape_class.h"

#include "core/portable.h"

namespace gemcut {

ShapeClass ShapeClass::of(const char* problem, const char* element, const char* layout,
                          const Measures& measures) {
  const auto logarithm = [](std::int64_t count, int step) {
    return static_cast<std::uint8_t>(round_up(bit_width(count - 1), step));
  };
  ShapeClass shape{.problem = problem,
                   .element = element,
                   .layout = layout,
                   .bits = static_cast<std::uint8_t>(measures.bits),
                   .length = logarithm(measures.length, 1),
                   .rows = logarithm(measures.rows, 2)};
  for (int i = 0; i < kMaxOthers; ++i) {
    shape.others[i] = logarithm(measures.others[i].count, 2);
    shape.other_names[i] = measures.others[i].name;
  }
  return shape;
}

std::string ShapeClass::text() const {
  const auto bound = [](const char* name, int logarithm) {
    return std::string(" ") + name + "<=" + std::to_string(std::uint64_t{1} << logarithm);
  };
  std::string text = std::string(problem) + " " + element + std::to_string(bits) + " " + layout +
                     bound("length", length) + bound("rows", rows);
  for (int i = 0; i < kMaxOthers; ++i) {
    if (others[i] > 0) text += bound(other_names[i], others[i]);
  }
  return text;
}

}  // namespace gemcut
