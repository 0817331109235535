// sort, argsort and msort. PyTorch's other forms of sort all lead to the two stable ones.

#include "gemcut/sort.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/argsort_ops.h>
#include <ATen/ops/msort_ops.h>
#include <ATen/ops/sort_ops.h>

#include "hooks/hook.h"
#include "hooks/tensors.h"

namespace gemcut::torch_adapter::sort_family {

/// Results are dense, with their dimensions in the input's order.
at::DimVector result_strides(const at::Tensor& input) {
  if (input.is_non_overlapping_and_dense()) return at::DimVector(input.strides());
  return at::DimVector(at::infer_dense_strides(input.sizes(), input.strides()));
}

Verdict plan_sort(Job& job, const at::Tensor& input, std::optional<bool> stable, std::int64_t dim,
                  bool descending) {
  GEMCUT_REQUIRE(has_dim(input, dim) ? judge_tensor(input) : Verdict::arguments);
  job.ties = stable.value_or(false) ? Ties::fixed : Ties::positions;
  const at::DimVector strides = result_strides(input);
  return job.take(
      input.device(),
      {{input.sizes(), input.scalar_type(), strides}, {input.sizes(), at::kLong, strides}},
      [&](const Context& context) {
        sort(input_view(input), output_view(job.result(0)), output_view(job.result(1)),
             {.dim = static_cast<int>(dim), .descending = descending}, context);
      });
}

/// Spares the values that stock sorts and throws away.
Verdict plan_argsort(Job& job, const at::Tensor& input, bool stable, std::int64_t dim,
                     bool descending) {
  if (!is_plain(input)) return Verdict::layout;
  GEMCUT_REQUIRE(has_dim(input, dim) ? judge_tensor(input) : Verdict::arguments);
  job.ties = stable ? Ties::fixed : Ties::positions;
  return job.take(input.device(), {{input.sizes(), at::kLong, result_strides(input)}},
                  [&](const Context& context) {
                    argsort(input_view(input), output_view(job.result()),
                            {.dim = static_cast<int>(dim), .descending = descending}, context);
                  });
}

Verdict plan_unstable_argsort(Job& job, const at::Tensor& input, std::int64_t dim,
                              bool descending) {
  return plan_argsort(job, input, false, dim, descending);
}

/// Spares the indices, unless a gradient needs them.
Verdict plan_msort(Job& job, const at::Tensor& input) {
  GEMCUT_REQUIRE(is_plain(input) && !needs_gradient(input) ? judge_tensor(input) : Verdict::layout);
  job.ties = ties_among_values(input);
  return job.take(input.device(), {{input.sizes(), input.scalar_type(), result_strides(input)}},
                  [&](const Context& context) {
                    sort(input_view(input), output_view(job.result()), {.dim = 0}, context);
                  });
}

GEMCUT_BIND(sort, bindings) {
  bindings.on_devices<ops::sort_stable, ops::sort_values_stable>(plan_sort);
  bindings.as_composite<ops::argsort>(plan_unstable_argsort, {"sort"});
  bindings.as_composite<ops::argsort_stable>(plan_argsort, {"sort"});
  bindings.as_composite<ops::msort>(plan_msort, {"sort"});
  bindings.as_composite<ops::argsort_stable_out, ops::msort_out>(take_apart, {"sort"});
}

}  // namespace gemcut::torch_adapter::sort_family
