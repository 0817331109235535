// max, min, argmax, argmin, amax, amin, aminmax, cummax and cummin.

#include "gemcut/extrema.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/_cummax_helper_ops.h>
#include <ATen/ops/_cummin_helper_ops.h>
#include <ATen/ops/amax_ops.h>
#include <ATen/ops/amin_ops.h>
#include <ATen/ops/aminmax_ops.h>
#include <ATen/ops/argmax_ops.h>
#include <ATen/ops/argmin_ops.h>
#include <ATen/ops/cummax_ops.h>
#include <ATen/ops/cummin_ops.h>
#include <ATen/ops/max_ops.h>
#include <ATen/ops/min_ops.h>

#include "hooks/hook.h"
#include "hooks/reduced.h"

namespace gemcut::torch_adapter::extrema_family {
namespace {

using OneResult = void (*)(const View&, const View&, const Context&);
using TwoResults = void (*)(const View&, const View&, const View&, const Context&);
using OptionalDim = std::optional<std::int64_t>;

Verdict judge(const at::Tensor& input, const Reduced& reduced) {
  GEMCUT_REQUIRE(judge_common_dtype(input));
  return reduced.is_valid() && !reduced.has_empty_rows() ? Verdict::ours : Verdict::arguments;
}

Verdict take_one(Job& job, const at::Tensor& input, const Reduced& reduced, at::ScalarType dtype,
                 OneResult find) {
  GEMCUT_REQUIRE(judge(input, reduced));
  return job.take(input.device(), {{reduced.sizes(), dtype}}, [&](const Context& context) {
    find(input_view(input), reduced.view(job.result()), context);
  });
}

Verdict take_two(Job& job, const at::Tensor& input, const Reduced& reduced,
                 at::ScalarType second_dtype, TwoResults find) {
  GEMCUT_REQUIRE(judge(input, reduced));
  return job.take(
      input.device(), {{reduced.sizes(), input.scalar_type()}, {reduced.sizes(), second_dtype}},
      [&](const Context& context) {
        find(input_view(input), reduced.view(job.result(0)), reduced.view(job.result(1)), context);
      });
}

template <OneResult Find>
Verdict plan_values(Job& job, const at::Tensor& input, at::IntArrayRef dims, bool keepdim) {
  job.ties = ties_among_values(input);
  return take_one(job, input, {input, dims, keepdim}, input.scalar_type(), Find);
}

template <OneResult Find>
Verdict plan_whole(Job& job, const at::Tensor& input) {
  return plan_values<Find>(job, input, {}, false);
}

template <OneResult Find>
Verdict plan_indices(Job& job, const at::Tensor& input, OptionalDim dim, bool keepdim) {
  if (input.scalar_type() == at::kBool) return Verdict::dtype;
  return take_one(job, input, Reduced::over(input, dim, keepdim), at::kLong, Find);
}

template <TwoResults Find>
Verdict plan_with_indices(Job& job, const at::Tensor& input, std::int64_t dim, bool keepdim) {
  return take_two(job, input, Reduced::over(input, dim, keepdim), at::kLong, Find);
}

Verdict plan_aminmax(Job& job, const at::Tensor& input, OptionalDim dim, bool keepdim) {
  // For the whole tensor with `keepdim`, stock's CUDA result differs in shape from its CPU one.
  if (keepdim && !dim && input.is_cuda()) return Verdict::arguments;
  job.ties = ties_among_values(input);
  return take_two(job, input, Reduced::over(input, dim, keepdim), input.scalar_type(), aminmax);
}

template <auto Scan>
Verdict plan_running(Job& job, const at::Tensor& input, std::int64_t dim) {
  GEMCUT_REQUIRE(has_dim(input, dim) ? judge_common_dtype(input) : Verdict::arguments);
  return job.take(input.device(),
                  {{input.sizes(), input.scalar_type()}, {input.sizes(), at::kLong}},
                  [&](const Context& context) {
                    // Stock may have just resized the outputs, so their pages may still be
                    // untouched.
                    for (int i = 0; i < 2 && job.has_targets(); ++i)
                      prefer_huge_pages(job.result(i));
                    Scan(input_view(input), output_view(job.result(0)), output_view(job.result(1)),
                         {.dim = static_cast<int>(dim)}, context);
                  });
}

/// With `out=`, stock's cummax and cummin size the results and leave the work to a helper.
template <auto Scan>
Verdict plan_helper(Job& job, const at::Tensor& input, const at::Tensor& values,
                    const at::Tensor& indices, std::int64_t dim) {
  if (values.sizes() != input.sizes() || indices.sizes() != input.sizes())
    return Verdict::arguments;
  return plan_running<Scan>(job, input, dim);
}

}  // namespace

GEMCUT_BIND(extrema, bindings) {
  bindings.on_devices<ops::max, ops::max_unary_out>(plan_whole<amax>);
  bindings.on_devices<ops::min, ops::min_unary_out>(plan_whole<amin>);
  bindings.on_devices<ops::max_dim, ops::max_dim_max>(plan_with_indices<amax>);
  bindings.on_devices<ops::min_dim, ops::min_dim_min>(plan_with_indices<amin>);
  bindings.on_devices<ops::argmax, ops::argmax_out>(plan_indices<argmax>);
  bindings.on_devices<ops::argmin, ops::argmin_out>(plan_indices<argmin>);
  bindings.on_devices<ops::amax, ops::amax_out>(plan_values<amax>);
  bindings.on_devices<ops::amin, ops::amin_out>(plan_values<amin>);
  bindings.on_devices<ops::aminmax, ops::aminmax_out>(plan_aminmax);
  bindings.on_devices<ops::cummax>(plan_running<cummax>);
  bindings.on_devices<ops::cummin>(plan_running<cummin>);
  bindings.on_devices<ops::_cummax_helper>(plan_helper<cummax>);
  bindings.on_devices<ops::_cummin_helper>(plan_helper<cummin>);
}

}  // namespace gemcut::torch_adapter::extrema_family
