// mode, searchsorted and bucketize.

#include "gemcut/sets.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/aminmax_ops.h>
#include <ATen/ops/bucketize_ops.h>
#include <ATen/ops/mode_ops.h>
#include <ATen/ops/result_type_ops.h>
#include <ATen/ops/searchsorted_ops.h>

#include "gemcut/extrema.h"
#include "gemcut/sort.h"
#include "hooks/hook.h"
#include "hooks/picks.h"
#include "hooks/ties.h"
#include "sets_unique.h"

namespace gemcut::torch_adapter::sets_family {
namespace {

Verdict plan_mode(Job& job, const at::Tensor& input, std::int64_t dim, bool keepdim) {
  if (!has_dim(input, dim) || length_along(input, dim) == 0) return Verdict::arguments;
  GEMCUT_REQUIRE(judge_common_dtype(input));
  expect_ties(job, input, dim, Ties::most_frequent);
  return take_picks(
      job, input, dim, 1, keepdim,
      [&](const View& rows, int axis, const View& values, const View& indices,
          const Context& context) {
        if (!job.must_match_stock()) return mode(rows, values, indices, {.dim = axis}, context);
        // Stock's index is fixed only in a row of distinct numbers, whose mode is the least.
        const Columns sorted(rows, axis, input.size(axis), rows.dtype(), context);
        sort(rows, sorted.view(), {.dim = axis}, context);
        const TiedRows tied(job, input, sorted.view(), axis, true, context);
        amin(rows, values, indices, context);
        tied.redo([](const at::Tensor& matrix) { return both(matrix.mode(1, true)); });
      });
}

/// Like stock, it waits for a GPU to check the indices.
Verdict judge_sorter(const at::Tensor& sorter, const at::Tensor& boundaries) {
  if (sorter.scalar_type() != at::kLong || sorter.sizes() != boundaries.sizes() ||
      sorter.device() != boundaries.device()) {
    return Verdict::arguments;
  }
  GEMCUT_REQUIRE(judge_memory(sorter));
  if (sorter.numel() == 0) return Verdict::ours;
  const auto [least, greatest] = ops::aminmax::call(sorter, std::nullopt, false);
  return least.item<std::int64_t>() >= 0 && greatest.item<std::int64_t>() < sorter.size(-1)
             ? Verdict::ours
             : Verdict::arguments;
}

void search(const at::Tensor& boundaries, const at::Tensor& values, const at::Tensor& result,
            const SearchOptions& options, const Context& context) {
  if (boundaries.scalar_type() != values.scalar_type()) {
    const at::ScalarType common = ops::result_type_Tensor::call(boundaries, values);
    return search(boundaries.to(common), values.to(common), result, options, context);
  }
  // On a GPU, stock's copy is quicker than the core's.
  if (values.is_cuda() && !values.is_contiguous())
    return search(boundaries, values.contiguous(), result, options, context);
  searchsorted(input_view(boundaries), input_view(values), output_view(result), options, context);
}

Verdict plan_searchsorted(Job& job, const at::Tensor& boundaries, const at::Tensor& values,
                          bool is_narrow, bool right, std::optional<std::string_view> side,
                          const std::optional<at::Tensor>& sorter) {
  GEMCUT_REQUIRE(judge_common_dtype(boundaries));
  GEMCUT_REQUIRE(judge_common_dtype(values));
  if (boundaries.scalar_type() == at::kBool && values.scalar_type() == at::kBool)
    return Verdict::dtype;
  const std::int64_t last = boundaries.dim() - 1;
  const bool rows_match =
      last == 0 || (last > 0 && values.dim() == boundaries.dim() &&
                    values.sizes().slice(0, last) == boundaries.sizes().slice(0, last));
  const bool is_valid = rows_match && boundaries.device() == values.device() &&
                        (!side || side == "right" || (side == "left" && !right)) &&
                        (!is_narrow || boundaries.size(last) < INT32_MAX);
  if (!is_valid) return Verdict::arguments;
  SearchOptions options{.right = right || side == "right"};
  if (sorter && sorter->defined()) {
    GEMCUT_REQUIRE(judge_sorter(*sorter, boundaries));
    options.sorter = input_view(*sorter);
  }
  return job.take(
      values.device(), {{values.sizes(), is_narrow ? at::kInt : at::kLong}},
      [&](const Context& context) { search(boundaries, values, job.result(), options, context); });
}

Verdict plan_bucketize(Job& job, const at::Tensor& values, const at::Tensor& boundaries,
                       bool is_narrow, bool right) {
  if (boundaries.dim() != 1) return Verdict::arguments;
  return plan_searchsorted(job, boundaries, values, is_narrow, right, {}, {});
}

}  // namespace

GEMCUT_BIND(sets, bindings) {
  bind_unique(bindings);
  bindings.on_devices<ops::mode, ops::mode_values>(plan_mode);
  bindings.on_devices<ops::searchsorted_Tensor, ops::searchsorted_Tensor_out>(plan_searchsorted);
  bindings.on_devices<ops::bucketize_Tensor, ops::bucketize_Tensor_out>(plan_bucketize);
}

}  // namespace gemcut::torch_adapter::sets_family
