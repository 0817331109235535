// Sums of bools, of integers and of short rows of floats, count_nonzero, bincount and histc.

#include "gemcut/count.h"

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/bincount_ops.h>
#include <ATen/ops/count_nonzero_ops.h>
#include <ATen/ops/histc_ops.h>
#include <ATen/ops/sum_ops.h>

#include "gemcut/detail/short_sums.h"
#include "hooks/hook.h"
#include "hooks/probe.h"
#include "hooks/reduced.h"
#include "hooks/runs.h"

namespace gemcut::torch_adapter::count_family {
namespace {

using OptionalType = std::optional<at::ScalarType>;

template <auto Reduce>
Verdict take_reduction(Job& job, const at::Tensor& input, at::IntArrayRef dims, bool keepdim) {
  GEMCUT_REQUIRE(judge_common_dtype(input));
  const Reduced reduced(input, dims, keepdim);
  if (!reduced.is_valid()) return Verdict::arguments;
  return job.take(input.device(), {{reduced.sizes(), at::kLong}}, [&](const Context& context) {
    Reduce(input_view(input), reduced.view(job.result()), context);
  });
}

/// With fewer rows, stock's order depends on their number and on its threads.
constexpr std::int64_t kLeastRows = 1024;

bool sums_short_rows(const at::Tensor& input, at::OptionalIntArrayRef dims) {
  if (!dims || dims->size() != 1 || input.dim() < 2 || !has_dim(input, dims->front())) return false;
  const std::int64_t length = input.size(dims->front());
  return length >= 2 && length < detail::kShortRowBound && input.numel() >= kLeastRows * length &&
         input.stride(dims->front()) == 1 && input.is_contiguous();
}

std::vector<at::Tensor> try_sums(at::TensorOptions options, const at::Generator& generator) {
  std::vector<at::Tensor> results;
  for (const int length : {3, 7, 13, 32, 77, 127})
    results.push_back(trial_numbers({kLeastRows, length}, options, generator).sum(1));
  return results;
}

Verdict take_short_sums(Job& job, const at::Tensor& input, std::int64_t dim, bool keepdim) {
  GEMCUT_REQUIRE(judge_tensor(input));
  const Reduced reduced = Reduced::over(input, dim, keepdim);
  // Stock's order also follows the layout of an `out=`.
  if (job.has_targets() && !job.result().is_contiguous()) return Verdict::layout;
  static Probe probe;
  GEMCUT_REQUIRE(probe.judge(input, try_sums));
  job.ties = Ties::nans;
  const std::int64_t length = input.size(dim);
  const std::int64_t rows = input.numel() / length;
  const DType dtype = input.element_size() == 4 ? DType::float32 : DType::float64;
  return job.take(
      input.device(), {{reduced.sizes(), input.scalar_type()}}, [&](const Context& context) {
        const Device device = device_for(input);
        detail::sum_short_rows({input.const_data_ptr(), dtype, {rows, length}, {length, 1}, device},
                               {job.result().mutable_data_ptr(), dtype, {rows}, {1}, device},
                               context);
      });
}

/// Stock first copies narrow integers to int64, and has a set-up cost for each row of floats.
bool sum_gains(const at::Tensor& input, at::OptionalIntArrayRef dims, bool /*keepdim*/,
               OptionalType dtype) {
  if (const at::ScalarType own = input.scalar_type(); own == at::kFloat || own == at::kDouble)
    return dtype.value_or(own) == own && sums_short_rows(input, dims);
  return at::isIntegralType(input.scalar_type(), true) && input.scalar_type() != at::kLong &&
         dtype.value_or(at::kLong) == at::kLong;
}

Verdict plan_sum(Job& job, const at::Tensor& input, at::OptionalIntArrayRef dims, bool keepdim,
                 OptionalType /*dtype*/) {
  const at::IntArrayRef named = dims.value_or(at::IntArrayRef());
  if (input.is_floating_point()) return take_short_sums(job, input, named.front(), keepdim);
  return take_reduction<sum_integers>(job, input, named, keepdim);
}

Verdict plan_count_nonzero(Job& job, const at::Tensor& input, at::IntArrayRef dims) {
  return take_reduction<count_nonzero>(job, input, dims, false);
}

Verdict plan_bincount(Job& job, const at::Tensor& input, const std::optional<at::Tensor>& weights,
                      const c10::SymInt& least) {
  GEMCUT_REQUIRE(at::isIntegralType(input.scalar_type(), false) ? judge_common_dtype(input)
                                                                : Verdict::dtype);
  const std::int64_t least_bins = least.maybe_as_int().value_or(-1);
  if ((weights && weights->defined()) || input.dim() != 1 || least_bins < 0 ||
      least_bins >= INT32_MAX)
    return Verdict::arguments;
  if (is_being_captured(input)) return Verdict::capture;
  return job.take(input.device(), {Form::sized_late(at::kLong)}, [&](const Context& context) {
    const auto make_output = [&](std::int64_t bins) {
      return output_view(job.size_result(input.device(), {bins, at::kLong}));
    };
    bincount(input_view(input), std::ref(make_output), {least_bins}, context);
  });
}

std::vector<at::Tensor> try_histograms(at::TensorOptions options, const at::Generator& generator) {
  // Rounding puts many of the numbers exactly on a bin's edge.
  const at::Tensor x = trial_numbers({20'000}, options, generator).mul(10).round().div(10);
  return {x.histc(170, -7.7, 9.3), x.histc(70, 0, 7)};
}

/// On a GPU we need one more launch than stock, which makes a small call slower.
bool histc_gains(const at::Tensor& input, std::int64_t /*bins*/, const at::Scalar& /*low*/,
                 const at::Scalar& /*high*/) {
  return input.is_cpu() || takes_small_calls() || input.numel() >= 4 * kLeastForGpu;
}

Verdict plan_histc(Job& job, const at::Tensor& input, std::int64_t bins, const at::Scalar& low,
                   const at::Scalar& high) {
  GEMCUT_REQUIRE(input.is_floating_point() && input.element_size() >= 4 ? judge_tensor(input)
                                                                        : Verdict::dtype);
  if (bins <= 0 || bins >= 1 << 24 || input.numel() == 0 || low.isComplex() || high.isComplex())
    return Verdict::arguments;
  if (input.is_cuda() && at::globalContext().deterministicAlgorithms())
    return Verdict::deterministic;
  const bool is_narrow = input.element_size() == 4;
  // Past 2^24, stock's float32 counts stop growing, at a point that depends on its threads.
  if (is_narrow && input.numel() > 1 << 24 && job.is_strict()) return Verdict::strict;
  double least = low.toDouble();
  double greatest = high.toDouble();
  if (least == greatest) {
    if (is_being_captured(input)) return Verdict::capture;
    const auto [lowest, highest] = input.aminmax();
    least = lowest.item<double>();
    greatest = highest.item<double>();
  }
  const double span =
      is_narrow ? static_cast<float>(greatest) - static_cast<float>(least) : greatest - least;
  const bool is_moderate = span > 1e-30 && span < 1e30;
  if (!is_moderate) return Verdict::arguments;
  static Probe probe;
  GEMCUT_REQUIRE(probe.judge_if_unseen(input, try_histograms));
  return job.take(input.device(), {{bins, input.scalar_type()}}, [&](const Context& context) {
    histogram(input_view(input), least, greatest, output_view(job.result()), context);
  });
}

}  // namespace

GEMCUT_BIND(count, bindings) {
  bindings.where_it_gains<ops::sum_dim_IntList, ops::sum_IntList_out>(sum_gains, plan_sum);
  bindings.on_devices<ops::count_nonzero_dim_IntList>(plan_count_nonzero);
  bindings.on_devices<ops::bincount>(plan_bincount);
  bindings.where_it_gains<ops::histc, ops::histc_out>(histc_gains, plan_histc);
}

}  // namespace gemcut::torch_adapter::count_family
