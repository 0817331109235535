#include "gemcut/detail/activation.h"

#include <bit>

#include "core/checks.h"
#include "cpu/activation/vector_kernels.h"
#include "cpu/pointwise/map.h"
#include "cpu/workers.h"
#include "ops/pointwise_map.h"
#include "ops/staging.h"

namespace gemcut {

void detail::map_curve(Curve curve, std::array<float, 2> parameters, const View& x, const View* y,
                       const View& output, const Context& context) {
  constexpr std::string_view kOp = "map_curve";
  if (output.device().kind != Device::Kind::cpu)
    throw Error(Error::Kind::unsupported, "map_curve: it has no kernel for a GPU");
  require(curve <= Curve::probability_loss, kOp, "unknown curve");
  require((y != nullptr) == has_two_inputs(curve), kOp, "the curve has another number of inputs");
  for (const View* const view : {&x, y, &output}) {
    require(view == nullptr || (is_float(view->dtype()) && view->dtype() != DType::float64), kOp,
            "the views must be float16, bfloat16 or float32");
  }
  const MapProblem problem = map_problem(kOp, Operation::other, DType::float32, x, y, output);
  if (output.element_count() == 0) return;
  cpu::map_with(problem,
                {.compute = cpu::kernel_for(curve, cpu::isa_for(context)),
                 .input_count = y != nullptr ? 2 : 1,
                 .third = std::bit_cast<std::uint64_t>(parameters),
                 .cost = 4},
                context);
  last_variant() = "buffers";
}

void detail::softmax_gradient(const View& gradient, const View& output, bool takes_log,
                              const View& result, const Context& context) {
  constexpr std::string_view kOp = "softmax_gradient";
  constexpr std::int64_t kGrain = 8192;
  for (const View* const view : {&gradient, &output, &result}) {
    require(view->device().kind == Device::Kind::cpu && view->dtype() == DType::float32 &&
                view->rank() == 2 && view->sizes() == result.sizes() && is_row_major(*view),
            kOp, "the views must be contiguous float32 matrices of one shape, on the host");
  }
  const std::int64_t length = result.sizes()[1];
  require(length >= 1 && length <= kLongestGradientRow, kOp, "the rows are empty or too long");
  check_operands(kOp, {&gradient, &output}, {&result});
  const cpu::SoftmaxGradient kernel = cpu::softmax_gradient_for(takes_log, cpu::isa_for(context));
  const cpu::Workers workers = cpu::Workers(context).at_most(result.element_count() / kGrain);
  workers.run([&](int worker) {
    const cpu::Range rows = workers.share(worker, result.sizes()[0]);
    const auto part_of = [&](const View& view) {
      return static_cast<float*>(view.data()) + rows.begin * length;
    };
    kernel(part_of(gradient), part_of(output), part_of(result), rows.size(), length);
  });
  last_variant() = "rows";
}

}  // namespace gemcut
