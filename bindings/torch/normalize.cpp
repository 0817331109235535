// Softmax, the norms and the losses.

#include "gemcut/normalize.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/_log_softmax_backward_data_ops.h>
#include <ATen/ops/_log_softmax_ops.h>
#include <ATen/ops/_safe_softmax_ops.h>
#include <ATen/ops/_softmax_backward_data_ops.h>
#include <ATen/ops/_softmax_ops.h>
#include <ATen/ops/cross_entropy_loss_ops.h>
#include <ATen/ops/instance_norm_ops.h>
#include <ATen/ops/native_group_norm_ops.h>
#include <ATen/ops/native_layer_norm_ops.h>
#include <ATen/ops/nll_loss2d_forward_ops.h>
#include <ATen/ops/nll_loss_forward_ops.h>
#include <ATen/ops/rms_norm_ops.h>

#include <cfloat>

#include "hooks/fast.h"
#include "hooks/layouts.h"
#include "normalize_gains.h"

namespace gemcut::torch_adapter::normalize_family {
namespace {

Verdict take_softmax(Job& job, const at::Tensor& input, std::int64_t dim, bool widens,
                     SoftmaxOptions options) {
  GEMCUT_REQUIRE(judge_real(input));
  if (!has_dim(input, dim) || (widens && (input.is_cpu() || input.scalar_type() != at::kHalf)))
    return Verdict::arguments;
  options.is_invariant = is_invariant();
  return take_rounded(job, input.device(),
                      {{input.sizes(), widens ? at::kFloat : input.scalar_type()}},
                      [&](const Context& context) {
                        softmax(input_view(input), axis_of(input, dim), output_view(job.result()),
                                options, context);
                      });
}

template <bool TakesLog>
Verdict plan_softmax(Job& job, const at::Tensor& input, std::int64_t dim, bool widens) {
  return take_softmax(job, input, dim, widens, {.takes_log = TakesLog});
}

Verdict plan_safe_softmax(Job& job, const at::Tensor& input, std::int64_t dim,
                          std::optional<at::ScalarType> dtype) {
  if (dtype && dtype != input.scalar_type()) return Verdict::dtype;
  if (!input.is_contiguous()) return Verdict::layout;
  return take_softmax(job, input, dim, false, {.zeroes_masked_rows = true});
}

template <bool TakesLog>
Verdict plan_softmax_gradient(Job& job, const at::Tensor& gradient, const at::Tensor& output,
                              std::int64_t /*dim*/, at::ScalarType input_dtype) {
  GEMCUT_REQUIRE(judge_real(gradient));
  GEMCUT_REQUIRE(input_dtype == gradient.scalar_type() ? judge_like(gradient, output)
                                                       : Verdict::dtype);
  if (output.sizes() != gradient.sizes()) return Verdict::arguments;
  return take_rounded(job, at::kCPU, {{output.sizes(), input_dtype}}, [&](const Context& context) {
    const Dims sizes{output.numel() / output.size(-1), output.size(-1)};
    detail::softmax_gradient(viewed_as(gradient.contiguous(), sizes),
                             viewed_as(output.contiguous(), sizes), TakesLog,
                             viewed_as(job.result(), sizes), context);
  });
}

/// A norm's weight and bias, of which either may be missing.
class Affine {
 public:
  Affine(const OptionalTensor& weight, const OptionalTensor& bias) : given_{&weight, &bias} {}

  /// On the CPU, stock also accepts a float32 weight and bias with a 16-bit input.
  Verdict judge(const at::Tensor& input, at::IntArrayRef sizes) {
    GEMCUT_REQUIRE(judge_real(input));
    std::optional<at::ScalarType> seen;
    for (std::size_t i = 0; const OptionalTensor* const each : given_) {
      at::Tensor& kept = contiguous_.at(i++);
      if (!is_given(*each)) continue;
      const at::Tensor& given = **each;
      if (given.sizes() != sizes || given.device() != input.device()) return Verdict::arguments;
      const bool is_wider =
          input.is_cpu() && is_half(input.scalar_type()) && given.scalar_type() == at::kFloat;
      if (given.scalar_type() != seen.value_or(is_wider ? at::kFloat : input.scalar_type()))
        return Verdict::dtype;
      seen = given.scalar_type();
      GEMCUT_REQUIRE(judge_real(given));
      kept = given.contiguous();
    }
    dtype_ = seen.value_or(input.scalar_type());
    return Verdict::ours;
  }

  [[nodiscard]] at::ScalarType dtype() const { return dtype_; }

  [[nodiscard]] StandardizeOptions options(const Dims& sizes, double epsilon) const {
    StandardizeOptions options{.epsilon = epsilon, .is_invariant = is_invariant()};
    if (contiguous_[0].defined()) options.weight = viewed_as(contiguous_[0], sizes);
    if (contiguous_[1].defined()) options.bias = viewed_as(contiguous_[1], sizes);
    return options;
  }

 private:
  std::array<const OptionalTensor*, 2> given_;
  std::array<at::Tensor, 2> contiguous_;
  at::ScalarType dtype_ = at::kFloat;
};

/// The input's sizes, with ones in place of those outside [first, end).
at::DimVector sizes_within(const at::Tensor& input, std::int64_t first, std::int64_t end) {
  at::DimVector sizes(input.dim(), 1);
  std::copy(input.sizes().begin() + first, input.sizes().begin() + end, sizes.begin() + first);
  return sizes;
}

/// The first of the input's last dimensions that have these sizes, or -1 if they don't.
int first_dim_of(const at::Tensor& input, at::IntArrayRef sizes) {
  const auto first = static_cast<int>(input.dim() - std::ssize(sizes));
  return first >= 0 && !sizes.empty() && input.sizes().slice(first) == sizes ? first : -1;
}

Verdict plan_layer_norm(Job& job, const at::Tensor& input, at::SymIntArrayRef shape,
                        const OptionalTensor& weight, const OptionalTensor& bias, double epsilon) {
  const at::IntArrayRef sizes = c10::asIntArrayRefUnchecked(shape);
  const int first = first_dim_of(input, sizes);
  if (first < 0) return Verdict::arguments;
  Affine affine(weight, bias);
  GEMCUT_REQUIRE(affine.judge(input, sizes));
  const at::DimVector row_sizes = sizes_within(input, 0, first);
  const Form of_rows{row_sizes,
                     input.is_cuda() && is_half(affine.dtype()) ? at::kFloat : affine.dtype()};
  return take_rounded(
      job, input.device(), {{input.sizes(), input.scalar_type()}, of_rows, of_rows},
      [&](const Context& context) {
        StandardizeOptions options =
            affine.options(dims_for(sizes_within(input, first, input.dim())), epsilon);
        options.means = output_view(job.result(1));
        options.scales = output_view(job.result(2));
        standardize(input_view(input), first, output_view(job.result()), options, context);
      });
}

Verdict plan_rms_norm(Job& job, const at::Tensor& input, at::SymIntArrayRef shape,
                      const OptionalTensor& weight, std::optional<double> epsilon) {
  if (!is_bare(input) || !is_bare(weight) || !rms_norm_gains(input, shape)) return Verdict::layout;
  const at::IntArrayRef sizes = c10::asIntArrayRefUnchecked(shape);
  const int first = first_dim_of(input, sizes);
  if (first < 0) return Verdict::arguments;
  const OptionalTensor no_bias;
  Affine affine(weight, no_bias);
  if (affine.judge(input, sizes) != Verdict::ours || affine.dtype() != input.scalar_type())
    return Verdict::layout;
  const at::DimVector strides = input.suggest_memory_format() == at::MemoryFormat::Contiguous
                                    ? at::DimVector()
                                    : strides_of_elementwise(input.sizes(), {&input});
  return take_rounded(
      job, input.device(), {{input.sizes(), input.scalar_type(), strides}},
      [&](const Context& context) {
        StandardizeOptions options = affine.options(
            dims_for(sizes_within(input, first, input.dim())),
            epsilon.value_or(input.scalar_type() == at::kDouble ? DBL_EPSILON : FLT_EPSILON));
        options.centers = false;
        standardize(input_view(input), first, output_view(job.result()), options, context);
      });
}

Verdict plan_group_norm(Job& job, const at::Tensor& input, const OptionalTensor& weight,
                        const OptionalTensor& bias, const c10::SymInt& batch,
                        const c10::SymInt& channels, const c10::SymInt& plane, std::int64_t groups,
                        double epsilon) {
  if (input.dim() < 2 || input.numel() == 0 || batch != input.size(0) ||
      channels != input.size(1) || plane != input.numel() / input.size(0) / input.size(1) ||
      groups <= 0 || input.size(1) % groups != 0)
    return Verdict::arguments;
  const at::MemoryFormat format =
      input.is_cpu() ? input.suggest_memory_format() : at::MemoryFormat::Contiguous;
  if (!input.is_contiguous(format)) return Verdict::layout;
  Affine affine(weight, bias);
  GEMCUT_REQUIRE(affine.judge(input, input.size(1)));
  const Dims sizes{input.size(0), groups, input.size(1) / groups, plane.expect_int()};
  const Dims strides = format == at::MemoryFormat::Contiguous
                           ? View::row_major_strides(sizes)
                           : Dims{input.size(1) * sizes[3], sizes[2], 1, input.size(1)};
  const std::array row_sizes{sizes[0], groups};
  const Form of_rows{row_sizes, affine.dtype()};
  return take_rounded(
      job, input.device(),
      {{input.sizes(), input.scalar_type(), strides_in(format, input.sizes())}, of_rows, of_rows},
      [&](const Context& context) {
        StandardizeOptions options = affine.options({1, groups, sizes[2], 1}, epsilon);
        options.means = viewed_as(job.result(1), {sizes[0], groups, 1, 1});
        options.scales = viewed_as(job.result(2), {sizes[0], groups, 1, 1});
        standardize(viewed_as(input, sizes, strides), 2, viewed_as(job.result(), sizes, strides),
                    options, context);
      });
}

Verdict plan_instance_norm(Job& job, const at::Tensor& input, const OptionalTensor& weight,
                           const OptionalTensor& bias, const OptionalTensor& running_mean,
                           const OptionalTensor& running_variance, bool uses_own_statistics,
                           double /*momentum*/, double epsilon) {
  if (!is_bare(input) || !is_bare(weight) || !is_bare(bias) || !instance_norm_gains(input))
    return Verdict::layout;
  if (!uses_own_statistics || is_given(running_mean) || is_given(running_variance) ||
      input.dim() < 3)
    return Verdict::arguments;
  Affine affine(weight, bias);
  GEMCUT_REQUIRE(affine.judge(input, input.size(1)));
  return take_rounded(
      job, input.device(), {{input.sizes(), input.scalar_type()}}, [&](const Context& context) {
        standardize(input_view(input), 2, output_view(job.result()),
                    affine.options(dims_for(sizes_within(input, 1, 2)), epsilon), context);
      });
}

Verdict take_loss(Job& job, const at::Tensor& scores, const at::Tensor& targets,
                  const OptionalTensor& weights, std::int64_t reduction, const c10::SymInt& ignored,
                  bool takes_logits) {
  GEMCUT_REQUIRE(judge_real(scores));
  GEMCUT_REQUIRE(targets.scalar_type() == at::kLong ? judge_memory(targets) : Verdict::dtype);
  if (is_given(weights)) GEMCUT_REQUIRE(judge_like(scores, *weights));
  if (scores.dim() < 2 || targets.dim() != scores.dim() - 1 ||
      targets.device() != scores.device() || targets.size(0) != scores.size(0) ||
      targets.sizes().slice(1) != scores.sizes().slice(2) ||
      (is_given(weights) && weights->sizes() != at::IntArrayRef(scores.size(1))) || reduction < 0 ||
      reduction > 2 || !ignored.maybe_as_int())
    return Verdict::arguments;
  LossOptions options{.takes_logits = takes_logits,
                      .total = static_cast<LossTotal>(reduction),
                      .ignored = ignored.expect_int(),
                      .is_invariant = is_invariant()};
  const auto work = [&](const Context& context) {
    if (is_given(weights)) options.weights = input_view(*weights);
    if (!takes_logits) options.total_weight = output_view(job.result(1));
    cross_entropy(input_view(scores), input_view(targets), output_view(job.result()), options,
                  context);
  };
  const Form losses{options.total == LossTotal::none ? targets.sizes() : at::IntArrayRef(),
                    scores.scalar_type()};
  return takes_logits
             ? take_rounded(job, scores.device(), {losses}, work)
             : take_rounded(job, scores.device(), {losses, {{}, scores.scalar_type()}}, work);
}

Verdict plan_cross_entropy(Job& job, const at::Tensor& logits, const at::Tensor& targets,
                           const OptionalTensor& weights, std::int64_t reduction,
                           const c10::SymInt& ignored, double smoothing) {
  if (!is_bare(logits) || !is_bare(targets) || !is_bare(weights) || smoothing != 0 ||
      targets.scalar_type() != at::kLong || logits.dim() < 2 || !cross_entropy_gains(logits))
    return Verdict::layout;
  return take_loss(job, logits, targets, weights, reduction, ignored, true);
}

template <int Rank>
Verdict plan_nll_loss(Job& job, const at::Tensor& scores, const at::Tensor& targets,
                      const OptionalTensor& weights, std::int64_t reduction,
                      const c10::SymInt& ignored) {
  if (scores.dim() != Rank) return Verdict::dimensions;
  // Stock only picks scores then, and leaves the total weight as it finds it.
  if (Rank == 4 && reduction == 0) return Verdict::arguments;
  return take_loss(job, scores, targets, weights, reduction, ignored, false);
}

}  // namespace

GEMCUT_BIND(normalize, bindings) {
  bindings.where_it_gains<ops::_softmax, ops::_softmax_out>(softmax_gains<false>,
                                                            plan_softmax<false>);
  bindings.where_it_gains<ops::_log_softmax, ops::_log_softmax_out>(softmax_gains<true>,
                                                                    plan_softmax<true>);
  bindings.on_cpu<ops::_softmax_backward_data>(softmax_gradient_gains,
                                               plan_softmax_gradient<false>);
  bindings.on_cpu<ops::_log_softmax_backward_data>(softmax_gradient_gains,
                                                   plan_softmax_gradient<true>);
  bindings.on_devices<ops::_safe_softmax>(plan_safe_softmax);
  bindings.where_it_gains<ops::native_layer_norm>(layer_norm_gains, plan_layer_norm);
  bindings.as_composite<ops::rms_norm>(plan_rms_norm, {});
  bindings.where_it_gains<ops::native_group_norm>(group_norm_gains, plan_group_norm);
  bindings.as_composite<ops::instance_norm>(plan_instance_norm, {});
  bindings.as_composite<ops::cross_entropy_loss>(plan_cross_entropy, {});
  bindings.where_it_gains<ops::nll_loss_forward>(nll_loss_gains, plan_nll_loss<2>);
  bindings.where_it_gains<ops::nll_loss2d_forward>(nll_loss_gains, plan_nll_loss<4>);
}

}  // namespace gemcut::torch_adapter::normalize_family
