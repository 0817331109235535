// The operators that are one kernel on each row.

#include "cpu/fused/kernels.h"
#include "cpu/fused/lines.h"
#include "cpu/fused/vector_kernels.h"
#include "cpu/product/vector_kernels.h"

namespace gemcut::cpu {
namespace {

std::int64_t row_length(const View& view) { return view.sizes()[view.rank() - 1]; }

}  // namespace

void add_and_norm(const View& input, const Norm& norm, const View& output,
                  const ResidualOptions& options, const Context& context) {
  const FusedKernels& kernels = FusedKernels::of(isa_for(context));
  const auto blend = ProductKernels::of(isa_for(context)).blend;
  const std::int64_t count = row_length(input);
  for_each_line(
      {{&input, pointer_to(options.residual), pointer_to(norm.weight), pointer_to(norm.bias)},
       {&output, pointer_to(options.sum)}},
      context, [&](const Lines& lines) {
        auto [own, residual, weight, bias] = lines.inputs;
        const auto [normed, kept_sum] = lines.outputs;
        if (residual != nullptr || kept_sum != nullptr) {
          float* const sum = kept_sum != nullptr ? kept_sum : normed;
          std::copy_n(own, count + kWidestLanes, sum);
          blend(sum, 1, residual, 1, count);
          own = sum;
        }
        kernels.standardize(own, {norm.centers, norm.epsilon, norm.weight_offset, weight, bias},
                            count, normed);
      });
}

void rotate(const View& input, const View& cosines, const View& sines, RotaryPairs pairs,
            const View& output, const Context& context) {
  const FusedKernels& kernels = FusedKernels::of(isa_for(context));
  const std::int64_t count = row_length(input);
  const std::int64_t turned = row_length(cosines);
  for_each_line({{&input, &cosines, &sines}, {&output}}, context, [&](const Lines& lines) {
    const float* const own = lines.inputs[0];
    kernels.rotate(own, lines.inputs[1], lines.inputs[2], pairs, turned, lines.outputs[0]);
    std::copy(own + turned, own + count, lines.outputs[0] + turned);
  });
}

void activate_and_multiply(const View& gates, const View& values, Activation activation,
                           const View& output, const Context& context) {
  const FusedKernels& kernels = FusedKernels::of(isa_for(context));
  for_each_line({{&gates, &values}, {&output}}, context, [&](const Lines& lines) {
    kernels.activate(lines.inputs[0], lines.inputs[1], activation, row_length(gates),
                     lines.outputs[0]);
  });
}

}  // namespace gemcut::cpu
