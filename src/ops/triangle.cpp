#include "gemcut/triangle.h"

#include <algorithm>
#include <utility>

#include "core/checks.h"
#include "core/loop.h"
#include "core/variant.h"
#include "ops/devices.h"
#include "problems/triangle.h"

namespace gemcut {
namespace {

using enum TriangleProblem::Operand;
using Place = TriangleProblem::Place;

/// Joins a batch of two interleaved 8-byte matrices, as complex128 is passed, into one.
bool join_pairs(Loop<3>& loop, const View& input, const View& output) {
  const auto is_aligned = [](const View& view) {
    return reinterpret_cast<std::uintptr_t>(view.data()) % sizeof(WideElement) == 0;
  };
  const auto is_even = [](const Loop<3>::Axis& axis) {
    return axis.step[kInput] % 2 == 0 && axis.step[kOutput] % 2 == 0;
  };
  if (size_of(input.dtype()) != 8 || loop.axes[0].size != 2 ||
      loop.axes[0].step != Place{1, 1, 0} || !is_aligned(input) || !is_aligned(output) ||
      !std::all_of(loop.axes + 1, loop.axes + loop.rank, is_even)) {
    return false;
  }
  loop = loop.without(0);
  for (auto& [size, step] : std::span(loop.axes, loop.rank)) {
    step = {step[kInput] / 2, step[kOutput] / 2, step[kDepth]};
  }
  return true;
}

/// `side` is 1 for the upper triangle and -1 for the lower.
TriangleProblem make_problem(const View& input, const View& output, bool is_in_place, int side,
                             std::int64_t diagonal) {
  const int row_dim = input.rank() - 2;
  const int column_dim = input.rank() - 1;
  Loop<3> loop = Loop<3>::over(output, [&](int dim) {
    const int slope = static_cast<int>(dim == column_dim) - static_cast<int>(dim == row_dim);
    return Place{input.strides()[dim], output.strides()[dim], side * slope};
  });
  const int width = size_of(input.dtype()) * (join_pairs(loop, input, output) ? 2 : 1);
  diagonal = std::clamp(diagonal, -input.sizes()[row_dim], input.sizes()[column_dim]);
  return {.device = input.device(),
          .input = is_in_place ? nullptr : input.data(),
          .output = output.data(),
          .width = width,
          .origin = {0, 0, -side * diagonal},
          .line = loop.axes[0],
          .lines = loop.without(0)};
}

/// The rows and columns that hold all the zeros, and the diagonal as they number it. A dimension is
/// cut only if that at least halves it, since whole lines are aligned and run into each other.
std::pair<View, std::int64_t> corner_to_zero(const View& matrices, int side,
                                             std::int64_t diagonal) {
  const int row_dim = matrices.rank() - 2;
  const int column_dim = matrices.rank() - 1;
  Dims sizes = matrices.sizes();
  diagonal = std::clamp(diagonal, -sizes[row_dim], sizes[column_dim]);
  // The zeros lie at the start of one dimension and the end of the other.
  const int leading_dim = side > 0 ? column_dim : row_dim;
  const int trailing_dim = side > 0 ? row_dim : column_dim;
  const std::int64_t reach = std::max<std::int64_t>(sizes[trailing_dim] - 1 + side * diagonal, 0);
  if (2 * reach <= sizes[leading_dim]) sizes[leading_dim] = reach;
  const std::int64_t skipped = 2 * reach <= sizes[trailing_dim] ? sizes[trailing_dim] - reach : 0;
  sizes[trailing_dim] -= skipped;
  const std::int64_t offset = reach > 0 ? skipped * matrices.strides()[trailing_dim] : 0;
  return {View(static_cast<std::byte*>(matrices.data()) + offset * size_of(matrices.dtype()),
               matrices.dtype(), sizes, matrices.strides(), matrices.device()),
          diagonal + side * skipped};
}

void keep_triangle(std::string_view op, const View& input, const View& output, int side,
                   std::int64_t diagonal, const Context& context) {
  require(input.rank() >= 2, op, "the input must have at least two dimensions");
  require(output.sizes() == input.sizes(), op, "the views differ in size");
  require(output.dtype() == input.dtype(), op, "the output must have the input's dtype");
  const bool is_in_place = output.data() == input.data() && output.strides() == input.strides() &&
                           output.device() == input.device();
  check_operands(op, {is_in_place ? nullptr : &input}, {&output});
  require_device(op, input.device());
  const auto solve = [&](const View& from, const View& to, std::int64_t own_diagonal) {
    if (to.element_count() == 0) return;
    run_variant(make_problem(from, to, is_in_place, side, own_diagonal), context);
  };
  if (!is_in_place) return solve(input, output, diagonal);
  const auto [corner, own_diagonal] = corner_to_zero(output, side, diagonal);
  solve(corner, corner, own_diagonal);
}

}  // namespace

void triu(const View& input, const View& output, const TriangleOptions& options,
          const Context& context) {
  keep_triangle("triu", input, output, 1, options.diagonal, context);
}

void tril(const View& input, const View& output, const TriangleOptions& options,
          const Context& context) {
  keep_triangle("tril", input, output, -1, options.diagonal, context);
}

}  // namespace gemcut
