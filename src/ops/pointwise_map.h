// What the families that map elements share.
#pragma once

#include <string_view>

#include "core/variant.h"
#include "problems/pointwise.h"

namespace gemcut {

/// The unsigned dtypes of more than 8 bits are only moved.
constexpr bool is_convertible(DType dtype) {
  return dtype != DType::uint16 && dtype != DType::uint32 && dtype != DType::uint64;
}

/// Checks the views, which are not yet converted, and lines them up. `second` may be null.
MapProblem map_problem(std::string_view op, Operation operation, DType lanes, const View& first,
                       const View* second, const View& output);

MapProblem copy_problem(std::string_view op, const View& input, const View& output);

/// A copy as one step of another operator.
inline void copy_as_step(std::string_view op, const View& input, const View& output,
                         const Context& context) {
  const MapProblem problem = copy_problem(op, input, output);
  if (output.element_count() > 0) run_best_variant(problem, context);
}

}  // namespace gemcut
