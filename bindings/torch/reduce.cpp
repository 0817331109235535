// Floating sums, means, products, variances, vector norms and logsumexp.

#include "gemcut/reduce.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/linalg_vector_norm_ops.h>
#include <ATen/ops/logsumexp_ops.h>
#include <ATen/ops/mean_ops.h>
#include <ATen/ops/norm_ops.h>
#include <ATen/ops/prod_ops.h>
#include <ATen/ops/std_mean_ops.h>
#include <ATen/ops/std_ops.h>
#include <ATen/ops/sum_ops.h>
#include <ATen/ops/var_mean_ops.h>
#include <ATen/ops/var_ops.h>

#include "hooks/fast.h"
#include "hooks/reduced.h"
#include "reduce_gains.h"

namespace gemcut::torch_adapter::reduce_family {
namespace {

using OptionalType = std::optional<at::ScalarType>;
using OptionalScalar = std::optional<at::Scalar>;

struct Wanted {
  Statistic statistic;
  OptionalType dtype;
  ReduceOptions options;
  bool has_means = false;
};

Verdict take(Job& job, const at::Tensor& input, at::OptionalIntArrayRef dims, bool keepdim,
             Wanted wanted) {
  GEMCUT_REQUIRE(judge_real(input));
  const at::ScalarType own = input.scalar_type();
  const at::ScalarType dtype = wanted.dtype.value_or(own);
  // For any other dtype, stock would first round the input.
  if (dtype != own && dtype != at::kDouble && (dtype != at::kFloat || !is_half(own)))
    return Verdict::dtype;
  if (dtype == at::kDouble && is_half(own) && input.is_cuda()) return Verdict::dtype;
  const Reduced reduced(input, dims.value_or(at::IntArrayRef()), keepdim);
  if (!reduced.is_valid()) return Verdict::arguments;
  wanted.options.is_invariant = is_invariant();
  const auto work = [&](const Context& context) {
    if (wanted.has_means) wanted.options.means = reduced.view(job.result(1));
    reduce(wanted.statistic, input_view(input), reduced.view(job.result()), wanted.options,
           context);
  };
  const Form form{reduced.sizes(), dtype};
  return wanted.has_means ? take_rounded(job, input.device(), {form, form}, work)
                          : take_rounded(job, input.device(), {form}, work);
}

template <Statistic Kind>
Verdict plan_total(Job& job, const at::Tensor& input, at::OptionalIntArrayRef dims, bool keepdim,
                   OptionalType dtype) {
  return take(job, input, dims, keepdim, {Kind, dtype});
}

Verdict plan_whole_product(Job& job, const at::Tensor& input, OptionalType dtype) {
  return take(job, input, {}, false, {Statistic::product, dtype});
}

Verdict plan_product(Job& job, const at::Tensor& input, std::int64_t dim, bool keepdim,
                     OptionalType dtype) {
  return take(job, input, at::IntArrayRef(dim), keepdim, {Statistic::product, dtype});
}

template <Statistic Kind, bool HasMeans>
Verdict plan_spread(Job& job, const at::Tensor& input, at::OptionalIntArrayRef dims,
                    const OptionalScalar& correction, bool keepdim) {
  if (correction && correction->isComplex()) return Verdict::arguments;
  const double taken = correction ? correction->toDouble() : 1;
  // Stock warns if that leaves no degree of freedom.
  const bool is_free = static_cast<double>(shape_of_rows(input, dims).size) > taken;
  if (!is_free) return Verdict::arguments;
  return take(job, input, dims, keepdim, {Kind, {}, {.correction = taken}, HasMeans});
}

Verdict plan_vector_norm(Job& job, const at::Tensor& input, const at::Scalar& order,
                         at::OptionalIntArrayRef dims, bool keepdim, OptionalType dtype) {
  if (order.isComplex() || std::isnan(order.toDouble())) return Verdict::arguments;
  // For rows of one element stock takes the magnitude, where our square could overflow.
  if (shape_of_rows(input, dims).size == 1) return Verdict::arguments;
  return take(job, input, dims, keepdim, {Statistic::norm, dtype, {.order = order.toDouble()}});
}

Verdict plan_norm(Job& job, const at::Tensor& input, const OptionalScalar& order,
                  at::IntArrayRef dims, bool keepdim) {
  return plan_vector_norm(job, input, order.value_or(2), dims, keepdim, {});
}

Verdict plan_log_sum_exp(Job& job, const at::Tensor& input, at::IntArrayRef dims, bool keepdim) {
  if (dims.empty()) return Verdict::arguments;
  return take(job, input, dims, keepdim, {Statistic::log_sum_exp});
}

}  // namespace

GEMCUT_BIND(reduce, bindings) {
  using enum Statistic;
  bindings.ahead_of_exact<ops::sum_dim_IntList, ops::sum_IntList_out>(sum_gains, plan_total<sum>);
  bindings.where_it_gains<ops::mean_dim, ops::mean_out>(mean_gains, plan_total<mean>);
  bindings.where_it_gains<ops::prod>(whole_product_gains, plan_whole_product);
  bindings.where_it_gains<ops::prod_dim_int, ops::prod_int_out>(product_gains, plan_product);
  bindings.where_it_gains<ops::var_correction, ops::var_correction_out>(
      spread_gains, plan_spread<variance, false>);
  bindings.where_it_gains<ops::std_correction, ops::std_correction_out>(
      spread_gains, plan_spread<deviation, false>);
  bindings.where_it_gains<ops::var_mean_correction>(spread_gains, plan_spread<variance, true>);
  bindings.where_it_gains<ops::std_mean_correction>(spread_gains, plan_spread<deviation, true>);
  bindings.where_it_gains<ops::linalg_vector_norm, ops::linalg_vector_norm_out>(vector_norm_gains,
                                                                                plan_vector_norm);
  bindings.where_it_gains<ops::norm_ScalarOpt_dim>(norm_gains, plan_norm);
  bindings.on_devices<ops::logsumexp, ops::logsumexp_out>(plan_log_sum_exp);
}

}  // namespace gemcut::torch_adapter::reduce_family
