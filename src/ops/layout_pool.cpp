#include "core/floats.h"
#include "core/variant.h"
#include "ops/devices.h"
#include "ops/layout_windows.h"
#include "problems/layout.h"

namespace gemcut {

void max_pool(const View& input, const Windows& windows, const View& output,
              const std::optional<View>& indices, const Context& context) {
  constexpr std::string_view kOp = "max_pool";
  require(input.rank() == 4 && output.rank() == 4, kOp, "the views must have 4 dimensions");
  require(
      is_float(input.dtype()) && input.dtype() != DType::float64 && output.dtype() == input.dtype(),
      kOp, "the input and the output must both be float32, float16 or bfloat16");
  require(!indices || (indices->dtype() == DType::int64 && indices->sizes() == output.sizes()), kOp,
          "the indices must be int64, of the output's sizes");
  check_windows(kOp, windows);
  check_operands(kOp, {&input}, {&output, indices ? &*indices : nullptr});
  require_device(kOp, output.device());
  double padded = 1;
  for (int dim = 0; dim < 2; ++dim) {
    const auto& [size, stride, padding, dilation] = windows.at(dim);
    const std::int64_t length = input.sizes()[2 + dim];
    require(output.sizes()[dim] == input.sizes()[dim] && length > 0 &&
                output.sizes()[2 + dim] <= ceil_div(length + padding, stride),
            kOp, "the output has the wrong sizes");
    padded *= static_cast<double>(length + padding + (size - 1) * dilation);
  }
  require(padded < 0x1p31, kOp, "an image and its padding must have fewer than 2^31 elements");
  if (output.element_count() == 0) return;

  const auto axis = [&](int dim) {
    return Loop<5>::Axis{
        output.sizes()[dim],
        {output.strides()[dim], dim < 2 ? input.strides()[dim] : 0,
         indices ? indices->strides()[dim] : 0, dim == 2 ? 1 : 0, dim == 3 ? 1 : 0}};
  };
  PoolProblem problem{.device = output.device(),
                      .dtype = output.dtype(),
                      .input = input.data(),
                      .output = output.data(),
                      .indices = indices ? static_cast<std::int64_t*>(indices->data()) : nullptr,
                      .windows = {windows[0], windows[1]},
                      .sizes = {input.sizes()[2], input.sizes()[3]},
                      .strides = {input.strides()[2], input.strides()[3]},
                      .rows = axis(2),
                      .columns = axis(3),
                      .loop = Loop<5>::over(output, [&](int dim) { return axis(dim).step; })};
  for (const int dim : {1, 0}) problem.images.add(axis(dim).size, axis(dim).step);
  run_variant(problem, context);
}

}  // namespace gemcut
