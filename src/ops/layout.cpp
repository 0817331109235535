#include "gemcut/layout.h"

#include <vector>

#include "core/checks.h"
#include "ops/devices.h"
#include "ops/pointwise_map.h"
#include "problems/layout.h"

namespace gemcut {
namespace {

/// The view as rows of one run each, if it is. `order` is that of the output's memory.
std::optional<JoinProblem::Part> as_rows(const View& view, std::span<const int> order, int axis) {
  const int width = size_of(view.dtype());
  Loop<1> run;
  Loop<1> rows;
  for (bool is_inner = true; const int dim : order) {
    (is_inner ? run : rows).add(view.sizes()[dim], {view.strides()[dim]});
    is_inner &= dim != axis;
  }
  if (rows.rank > 1 || run.rank > 1 || (run.count > 1 && run.axes[0].step[0] != 1)) return {};
  return JoinProblem::Part{static_cast<const std::byte*>(view.data()), rows.axes[0].step[0] * width,
                           run.count * width};
}

bool join_rows(std::span<const View> inputs, int axis, const View& output, const Context& context) {
  const MemoryOrder dims(output);
  const std::span order(dims.begin(), dims.end());
  const auto whole = as_rows(output, order, axis);
  if (!whole || output.sizes()[axis] == 1) return false;
  std::vector<JoinProblem::Part> parts;
  parts.reserve(inputs.size());
  for (const View& input : inputs) {
    if (input.element_count() == 0) continue;
    const auto part = as_rows(input, order, axis);
    if (!part) return false;
    parts.push_back(*part);
  }
  run_variant(JoinProblem{.device = output.device(),
                          .parts = parts,
                          .output = static_cast<std::byte*>(output.data()),
                          .pitch = whole->pitch,
                          .rows = output.element_count() * size_of(output.dtype()) / whole->bytes},
              context);
  return true;
}

}  // namespace

void copy(const View& input, const View& output, const Context& context) {
  const MapProblem problem = copy_problem("copy", input, output);
  if (output.element_count() > 0) run_variant(problem, context);
}

void concatenate(std::span<const View> inputs, int dim, const View& output,
                 const Context& context) {
  constexpr std::string_view kOp = "concatenate";
  require(output.rank() > 0, kOp, "the output must have a dimension");
  const int axis = checked_axis(kOp, output, dim);
  std::int64_t left = output.sizes()[axis];
  for (const View& input : inputs) {
    require(input.dtype() == output.dtype() && input.rank() == output.rank(), kOp,
            "the views must have one dtype and rank");
    Dims sizes = input.sizes();
    left -= std::exchange(sizes[axis], output.sizes()[axis]);
    require(sizes == output.sizes() && left >= 0, kOp, "an input has the wrong sizes");
    check_operands(kOp, {&input}, {&output});
  }
  require(left == 0, kOp, "the inputs don't fill the output");
  require_device(kOp, output.device());
  if (output.element_count() == 0 || join_rows(inputs, axis, output, context)) return;
  const DType bits =
      with_width(size_of(output.dtype()), []<class Bits>(Bits) { return dtype_of<Bits>(); });
  auto* next = static_cast<std::byte*>(output.data());
  for (const View& input : inputs) {
    copy_as_step(kOp, {input.data(), bits, input.sizes(), input.strides(), input.device()},
                 {next, bits, input.sizes(), output.strides(), output.device()}, context);
    next += input.sizes()[axis] * output.strides()[axis] * size_of(bits);
  }
}

}  // namespace gemcut
