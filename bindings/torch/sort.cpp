// sort, argsort and msort. PyTorch's other forms of sort all lead to the two stable ones.

#include "gemcut/sort.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/argsort_ops.h>
#include <ATen/ops/msort_ops.h>
#include <ATen/ops/sort_ops.h>

#include "hooks/hook.h"
#include "hooks/tensors.h"
#include "hooks/ties.h"

namespace gemcut::torch_adapter::sort_family {
namespace {

/// Results are dense, with their dimensions in the input's order.
at::DimVector result_strides(const at::Tensor& input) {
  if (input.is_non_overlapping_and_dense()) return at::DimVector(input.strides());
  return at::DimVector(at::infer_dense_strides(input.sizes(), input.strides()));
}

/// Where it is built with FBGEMM, stock sorts one long row of integers by their digits.
bool sorts_by_digits(const at::Tensor& input, bool descending) {
  static constexpr std::int64_t kLeastLength = 32768;
  if (input.dim() != 1 || descending || !c10::isIntegralType(input.scalar_type(), false) ||
      input.numel() < kLeastLength)
    return false;
  static const bool is_stable = [] {
    const at::Tensor order =
        std::get<1>(new_contiguous(kLeastLength, at::kInt, at::kCPU).zero_().sort());
    return order.diff().eq(1).all().item<bool>();
  }();
  return is_stable;
}

/// Whether stock keeps the order of ties even if it is not asked to.
bool is_stable_anyway(const Job& job, const at::Tensor& input, std::int64_t dim, bool descending) {
  if (input.is_cuda()) return length_along(input, dim) > 32;
  return length_along(input, dim) <= 16 || input.stride(dim) == 0 ||
         (job.is_strict() && sorts_by_digits(input, descending));
}

Verdict plan_sort(Job& job, const at::Tensor& input, std::optional<bool> stable, std::int64_t dim,
                  bool descending) {
  GEMCUT_REQUIRE(has_dim(input, dim) ? judge_tensor(input) : Verdict::arguments);
  if (!stable.value_or(false) && !is_stable_anyway(job, input, dim, descending))
    expect_ties(job, input, dim, Ties::positions);
  const at::DimVector strides = result_strides(input);
  return job.take(
      input.device(),
      {{input.sizes(), input.scalar_type(), strides}, {input.sizes(), at::kLong, strides}},
      [&](const Context& context) {
        sort(input_view(input), output_view(job.result(0)), output_view(job.result(1)),
             {.dim = static_cast<int>(dim), .descending = descending}, context);
        if (!job.must_match_stock()) return;
        TiedRows(job, input, input_view(job.result(0)), axis_of(input, dim), false, context)
            .redo([&](const at::Tensor& rows) { return both(rows.sort(1, descending)); });
      });
}

/// Unlike stock, this doesn't write the sorted values only to throw them away.
Verdict plan_argsort(Job& job, const at::Tensor& input, bool stable, std::int64_t dim,
                     bool descending) {
  if (!is_plain(input)) return Verdict::layout;
  GEMCUT_REQUIRE(has_dim(input, dim) ? judge_tensor(input) : Verdict::arguments);
  if (!stable && !is_stable_anyway(job, input, dim, descending))
    expect_ties(job, input, dim, Ties::positions);
  return job.take(
      input.device(), {{input.sizes(), at::kLong, result_strides(input)}},
      [&](const Context& context) {
        const View rows = input_view(input);
        const int axis = axis_of(input, dim);
        const SortOptions options{.dim = axis, .descending = descending};
        if (!job.must_match_stock())
          return argsort(rows, output_view(job.result()), options, context);
        const Columns values(rows, axis, input.size(axis), rows.dtype(), context);
        sort(rows, values.view(), output_view(job.result()), options, context);
        TiedRows(job, input, values.view(), axis, false, context).redo([&](const at::Tensor& tied) {
          return Results{tied.argsort(1, descending)};
        });
      });
}

Verdict plan_unstable_argsort(Job& job, const at::Tensor& input, std::int64_t dim,
                              bool descending) {
  return plan_argsort(job, input, false, dim, descending);
}

/// This writes no indices unless a gradient needs them.
Verdict plan_msort(Job& job, const at::Tensor& input) {
  GEMCUT_REQUIRE(is_plain(input) && !needs_gradient(input) ? judge_tensor(input) : Verdict::layout);
  if (!is_stable_anyway(job, input, 0, false)) job.ties = ties_among_values(input);
  return job.take(input.device(), {{input.sizes(), input.scalar_type(), result_strides(input)}},
                  [&](const Context& context) {
                    sort(input_view(input), output_view(job.result()), {.dim = 0}, context);
                  });
}

}  // namespace

GEMCUT_BIND(sort, bindings) {
  bindings.on_devices<ops::sort_stable, ops::sort_values_stable>(plan_sort);
  bindings.as_composite<ops::argsort>(plan_unstable_argsort, {"sort"});
  bindings.as_composite<ops::argsort_stable>(plan_argsort, {"sort"});
  bindings.as_composite<ops::msort>(plan_msort, {"sort"});
  bindings.as_composite<ops::argsort_stable_out, ops::msort_out>(take_apart, {"sort"});
}

}  // namespace gemcut::torch_adapter::sort_family
