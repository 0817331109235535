#include "gemcut/triangle.h"

#include <algorithm>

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

void keep_triangle(std::string_view op, const View& input, const View& output, int side,
                   std::int64_t diagonal, const Context& context) {
  require(input.rank() >= 2, op, "the input must have at least two dimensions");
  require(output.sizes() == input.sizes(), op, "the views differ in size");
  require(output.dtype() == input.dtype(), op, "the output must have the input's dtype");
  const bool is_in_place = output.data() == input.data() && output.strides() == input.strides() &&
                           output.device() == input.device();
  check_operands(op, {is_in_place ? nullptr : &input}, {&output});
  require_device(op, input.device());
  if (input.element_count() == 0) return;
  run_variant(variants_for(input.device().kind),
              make_problem(input, output, is_in_place, side, diagonal), context);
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
