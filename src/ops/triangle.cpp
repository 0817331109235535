#include "gemcut/triangle.h"

#include <algorithm>
#include <utility>

#include "core/checks.h"
#include "core/rows.h"
#include "core/variant.h"
#include "cpu/triangle/variants.h"
#include "cuda/triangle/variants.h"
#include "ops/devices.h"
#include "problems/triangle.h"

namespace gemcut {
namespace {

Variants<TriangleProblem> variants_for([[maybe_unused]] Device::Kind device) {
  if constexpr (kHasCuda) {
    if (device == Device::Kind::cuda) return cuda::triangle_variants();
  }
  return cpu::triangle_variants();
}

/// Joins a batch of two interleaved 8-byte matrices, as complex128 is passed, into one.
void join_pairs(TriangleProblem& problem) {
  const std::span axes(problem.axes, problem.rank);
  const auto is_aligned = [](const void* data) {
    return reinterpret_cast<std::uintptr_t>(data) % sizeof(WideElement) == 0;
  };
  const auto is_even = [](const TriangleProblem::Axis& axis) {
    return axis.step.input % 2 == 0 && axis.step.output % 2 == 0;
  };
  if (problem.width != 8 || axes[0].size != 2 || axes[0].step != Place{.input = 1, .output = 1} ||
      !is_aligned(problem.input) || !is_aligned(problem.output) ||
      !std::ranges::all_of(axes.subspan(1), is_even)) {
    return;
  }
  for (int axis = 1; axis < problem.rank; ++axis) {
    axes[axis - 1] = axes[axis];
    axes[axis - 1].step.input /= 2;
    axes[axis - 1].step.output /= 2;
  }
  axes.back() = {};
  problem.rank = std::max(problem.rank - 1, 2);
  problem.width *= 2;
  problem.count /= 2;
}

/// `side` is 1 for the upper triangle and -1 for the lower.
TriangleProblem make_problem(const View& input, const View& output, bool is_in_place, int side,
                             std::int64_t diagonal) {
  const int row_dim = input.rank() - 2;
  const int column_dim = input.rank() - 1;
  TriangleProblem problem{.device = input.device(),
                          .input = is_in_place ? nullptr : input.data(),
                          .output = output.data(),
                          .width = size_of(input.dtype()),
                          .count = output.element_count(),
                          .origin = {.depth = -side * std::clamp(diagonal, -input.sizes()[row_dim],
                                                                 input.sizes()[column_dim])}};
  for (const int dim : MemoryOrder(output)) {
    const int slope = static_cast<int>(dim == column_dim) - static_cast<int>(dim == row_dim);
    const Place step{
        .input = input.strides()[dim], .output = output.strides()[dim], .depth = side * slope};
    TriangleProblem::Axis& last = problem.axes[std::max(problem.rank - 1, 0)];
    if (problem.rank > 0 && Place{}.moved(last.step, last.size) == step) {
      last.size *= output.sizes()[dim];
    } else {
      problem.axes[problem.rank++] = {.size = output.sizes()[dim], .step = step};
    }
  }
  problem.rank = std::max(problem.rank, 2);
  join_pairs(problem);
  return problem;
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
    run_variant(variants_for(to.device().kind),
                make_problem(from, to, is_in_place, side, own_diagonal), context);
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

std::vector<std::string_view> detail::triangle_variants(Device::Kind device) {
  return names_of(variants_for(device));
}

}  // namespace gemcut
