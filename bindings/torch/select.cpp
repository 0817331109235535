// topk, kthvalue, median and nanmedian. Autograd sits above these and needs nothing from us.

#include "gemcut/select.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/kthvalue_ops.h>
#include <ATen/ops/median_ops.h>
#include <ATen/ops/nanmedian_ops.h>
#include <ATen/ops/topk_ops.h>

#include "hooks/hook.h"
#include "hooks/picks.h"
#include "select_quantile.h"

namespace gemcut::torch_adapter::select_family {

/// Stock refuses bool here too.
Verdict judge_input(const at::Tensor& input) {
  return input.scalar_type() == at::kBool ? Verdict::dtype : judge_common_dtype(input);
}

Verdict judge_row(const at::Tensor& input, std::int64_t dim, std::int64_t k, std::int64_t least_k) {
  const bool is_valid = has_dim(input, dim) && least_k <= k && k <= length_along(input, dim);
  return is_valid ? judge_input(input) : Verdict::arguments;
}

Verdict plan_topk(Job& job, const at::Tensor& input, const c10::SymInt& symbolic_k,
                  std::int64_t dim, bool largest, bool sorted) {
  const std::int64_t k = symbolic_k.expect_int();
  GEMCUT_REQUIRE(judge_row(input, dim, k, input.dim() == 0 ? 1 : 0));
  job.ties = sorted ? Ties::positions : Ties::unordered_positions;
  return take_picks(job, input, dim, k, true,
                    [&](const View& rows, int axis, const View& values, const View& indices,
                        const Context& context) {
                      topk(rows, k, values, indices, {.dim = axis, .largest = largest}, context);
                    });
}

Verdict plan_kthvalue(Job& job, const at::Tensor& input, const c10::SymInt& k, std::int64_t dim,
                      bool keepdim) {
  GEMCUT_REQUIRE(judge_row(input, dim, k.expect_int(), 1));
  job.ties = Ties::positions;
  return take_picks(job, input, dim, 1, keepdim,
                    [&](const View& rows, int axis, const View& values, const View& indices,
                        const Context& context) {
                      kthvalue(rows, k.expect_int(), values, indices, {.dim = axis}, context);
                    });
}

template <bool SkipsNan>
Verdict plan_whole_median(Job& job, const at::Tensor& input) {
  GEMCUT_REQUIRE(input.numel() == 0 ? Verdict::arguments : judge_input(input));
  job.ties = ties_among_values(input);
  return job.take(input.device(), {{{}, input.scalar_type()}}, [&](const Context& context) {
    median(input_view(evenly_spaced(input)), output_view(job.result()),
           {.dim = std::nullopt, .skip_nan = SkipsNan}, context);
  });
}

template <bool SkipsNan>
Verdict plan_median(Job& job, const at::Tensor& input, std::int64_t dim, bool keepdim) {
  GEMCUT_REQUIRE(judge_row(input, dim, 1, 1));
  job.ties = Ties::positions;
  return take_picks(job, input, dim, 1, keepdim,
                    [](const View& rows, int axis, const View& values, const View& indices,
                       const Context& context) {
                      median(rows, values, indices, {.dim = axis, .skip_nan = SkipsNan}, context);
                    });
}

GEMCUT_BIND(select, bindings) {
  bindings.on_devices<ops::topk, ops::topk_values>(plan_topk);
  bindings.on_devices<ops::kthvalue_values>(plan_kthvalue);
  bindings.on_devices<ops::median>(plan_whole_median<false>);
  bindings.on_devices<ops::nanmedian>(plan_whole_median<true>);
  bindings.on_devices<ops::median_dim_values>(plan_median<false>);
  bindings.on_devices<ops::nanmedian_dim_values>(plan_median<true>);
  bind_quantiles(bindings);
}

}  // namespace gemcut::torch_adapter::select_family
