// What the tuner tells apart in each problem. These texts are stored in users' tuning files.

#include "problems/extrema.h"
#include "problems/select.h"
#include "problems/sort.h"
#include "problems/triangle.h"

namespace gemcut {
namespace {

const char* element_name(bool is_float) { return is_float ? "float" : "int"; }

const char* layout_of(const Rows& rows) {
  if (rows.step == 1) return "contiguous";
  return rows.is_interleaved() ? "interleaved" : "strided";
}

}  // namespace

ShapeClass SortProblem::shape_class() const {
  const char* name = sorted_keys ? "sort" : "argsort";
  if (!sorted_payload) name = "sort-values";
  if (payload) name = "sort-by-key";
  return ShapeClass::of(name, element_name(codec.is_float()), layout_of(keys),
                        {.bits = codec.bits, .length = keys.length, .rows = keys.count});
}

ShapeClass SelectProblem::shape_class() const {
  return ShapeClass::of(
      question.kind == Question::Kind::leading ? "topk" : "ranks", element_name(codec.is_float()),
      layout_of(keys),
      {.bits = codec.bits, .length = keys.length, .rows = keys.count, .answers = question.answers});
}

ShapeClass ExtremaProblem::shape_class() const {
  const char* const without_indices = opposite_values ? "aminmax" : "amax";
  return ShapeClass::of(
      indices ? "argmax" : without_indices, element_name(is_float(extreme.dtype)),
      input.segments.count > 1 ? "segmented" : layout_of(input.rows),
      {.bits = 8 * input.rows.width, .length = input.row_size(), .rows = input.rows.count});
}

ShapeClass RunningExtremaProblem::shape_class() const {
  return ShapeClass::of("cummax", element_name(is_float(extreme.dtype)), layout_of(input),
                        {.bits = 8 * input.width, .length = input.length, .rows = input.count});
}

ShapeClass TriangleProblem::shape_class() const {
  const char* const copied = closest_input_axis() == 0 ? "copied" : "transposed";
  return ShapeClass::of("triangle", "bits", input == nullptr ? "in-place" : copied,
                        {.bits = 8 * width, .length = line_length(), .rows = line_count()});
}

}  // namespace gemcut
