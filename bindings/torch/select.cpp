// topk, kthvalue, median and nanmedian. Autograd sits above these and needs nothing from us.

#include "gemcut/select.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/kthvalue_ops.h>
#include <ATen/ops/median_ops.h>
#include <ATen/ops/nanmedian_ops.h>
#include <ATen/ops/topk_ops.h>

#include "hooks/hook.h"
#include "hooks/picks.h"
#include "hooks/ties.h"
#include "select_quantile.h"

namespace gemcut::torch_adapter::select_family {
namespace {

/// Stock refuses bool here too.
Verdict judge_input(const at::Tensor& input) {
  return input.scalar_type() == at::kBool ? Verdict::dtype : judge_common_dtype(input);
}

Verdict judge_row(const at::Tensor& input, std::int64_t dim, std::int64_t k, std::int64_t least_k) {
  const bool is_valid = has_dim(input, dim) && least_k <= k && k <= length_along(input, dim);
  return is_valid ? judge_input(input) : Verdict::arguments;
}

/// Some successive ranks of each row: the wanted ones, and their neighbours, which may tie with
/// them.
struct Ranks {
  Ranks(const View& rows, int axis, std::int64_t count, const Context& context)
      : values(rows, axis, count, rows.dtype(), context),
        indices(rows, axis, count, DType::int64, context) {}

  void copy_from(int axis, std::int64_t first, const View& to_values, const View& to_indices,
                 const Context& context) const {
    detail::copy_columns(values.view(), axis, first, to_values, context);
    detail::copy_columns(indices.view(), axis, first, to_indices, context);
  }

  Columns values;
  Columns indices;
};

Verdict plan_topk(Job& job, const at::Tensor& input, const c10::SymInt& symbolic_k,
                  std::int64_t dim, bool largest, bool sorted) {
  const std::int64_t k = symbolic_k.expect_int();
  GEMCUT_REQUIRE(judge_row(input, dim, k, input.dim() == 0 ? 1 : 0));
  const std::int64_t length = length_along(input, dim);
  if (k > 0) expect_ties(job, input, dim, sorted ? Ties::positions : Ties::unordered_positions);
  // For a small k, stock's CPU kernel sorts its result even with `sorted=False`.
  job.finds_ties = sorted || k == 1 || 64 * k <= length;
  // It takes 16-bit floats through float32, and so may change even a lone NaN.
  const bool loses_nans = input.is_floating_point() && input.element_size() == 2;
  if (loses_nans && k > 0 && job.ties == Ties::fixed) {
    job.ties = Ties::bits;
    job.finds_ties = false;
  }
  return take_picks(
      job, input, dim, k, true,
      [&](const View& rows, int axis, const View& values, const View& indices,
          const Context& context) {
        const TopkOptions options{.dim = axis, .largest = largest};
        if (!job.must_match_stock() || !job.finds_ties)
          return topk(rows, k, values, indices, options, context);
        const auto by_stock = [&](const at::Tensor& tied) {
          return both(tied.topk(k, 1, largest, sorted));
        };
        TiedRows marked(job, input, axis);
        if (const auto tied = detail::topk_marking_ties(rows, k, values, indices, options,
                                                        loses_nans, marked.new_flags(), context)) {
          marked.set_count(*tied);
          return marked.redo(by_stock);
        }
        const std::int64_t count = std::min(k + 1, length);
        const Ranks best(rows, axis, count, context);
        topk(rows, count, best.values.view(), best.indices.view(), options, context);
        best.copy_from(axis, 0, values, indices, context);
        TiedRows(job, input, best.values.view(), axis, loses_nans, context).redo(by_stock);
      });
}

Verdict plan_kthvalue(Job& job, const at::Tensor& input, const c10::SymInt& symbolic_k,
                      std::int64_t dim, bool keepdim) {
  const std::int64_t k = symbolic_k.expect_int();
  GEMCUT_REQUIRE(judge_row(input, dim, k, 1));
  expect_ties(job, input, dim, Ties::positions);
  return take_picks(
      job, input, dim, 1, keepdim,
      [&](const View& rows, int axis, const View& values, const View& indices,
          const Context& context) {
        if (!job.must_match_stock())
          return kthvalue(rows, k, values, indices, {.dim = axis}, context);
        const auto by_stock = [&](const at::Tensor& tied) {
          return both(tied.kthvalue(k, 1, true));
        };
        TiedRows marked(job, input, axis);
        if (const auto tied = detail::kthvalue_marking_ties(rows, k, values, indices, axis,
                                                            marked.new_flags(), context)) {
          marked.set_count(*tied);
          return marked.redo(by_stock);
        }
        const std::int64_t first = std::max<std::int64_t>(k - 2, 0);
        const Ranks near(rows, axis, std::min(k + 1, input.size(axis)) - first, context);
        detail::select_ranks(rows, axis, first, near.values.view(), near.indices.view(), context);
        near.copy_from(axis, k - 1 - first, values, indices, context);
        TiedRows(job, input, near.values.view(), axis, false, context).redo(by_stock);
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
  expect_ties(job, input, dim, Ties::positions);
  return take_picks(
      job, input, dim, 1, keepdim,
      [&](const View& rows, int axis, const View& values, const View& indices,
          const Context& context) {
        median(rows, values, indices, {.dim = axis, .skip_nan = SkipsNan}, context);
        // Stock's CPU kernel also breaks ties by index, except in a row that is all NaN.
        if (!SkipsNan || !job.must_match_stock()) return;
        TiedRows(job, input, values, axis, true, context).redo([](const at::Tensor& tied) {
          return both(tied.nanmedian(1, true));
        });
      });
}

}  // namespace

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
