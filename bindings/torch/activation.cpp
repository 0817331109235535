// The activations, losses and special functions for which stock's CPU kernels are far from the
// speed of memory.

#include "gemcut/detail/activation.h"

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/acos_ops.h>
#include <ATen/ops/acosh_ops.h>
#include <ATen/ops/asin_ops.h>
#include <ATen/ops/asinh_ops.h>
#include <ATen/ops/atan_ops.h>
#include <ATen/ops/binary_cross_entropy_ops.h>
#include <ATen/ops/binary_cross_entropy_with_logits_ops.h>
#include <ATen/ops/cosh_ops.h>
#include <ATen/ops/digamma_ops.h>
#include <ATen/ops/elu_ops.h>
#include <ATen/ops/gelu_backward_ops.h>
#include <ATen/ops/gelu_ops.h>
#include <ATen/ops/lgamma_ops.h>
#include <ATen/ops/log_sigmoid_forward_ops.h>
#include <ATen/ops/logaddexp_ops.h>
#include <ATen/ops/mish_backward_ops.h>
#include <ATen/ops/mish_ops.h>
#include <ATen/ops/sinc_ops.h>
#include <ATen/ops/sinh_ops.h>
#include <ATen/ops/soft_margin_loss_ops.h>
#include <ATen/ops/softplus_ops.h>
#include <ATen/ops/special_xlog1py_ops.h>
#include <ATen/ops/tanh_ops.h>
#include <ATen/ops/xlogy_ops.h>

#include "gemcut/detail/machine.h"
#include "gemcut/detail/product.h"
#include "gemcut/pointwise.h"
#include "gemcut/reduce.h"
#include "hooks/fast.h"
#include "hooks/layouts.h"

namespace gemcut::torch_adapter::activation_family {
namespace {

using detail::Curve;

/// Fewer elements don't repay our longer set-up.
template <class... Others>
bool gains(const at::Tensor& input, const Others&... /*others*/) {
  return (input.numel() >= 1024 || takes_every_call()) &&
         (is_half(input.scalar_type()) || input.scalar_type() == at::kFloat);
}

bool is_moderate(const at::Scalar& number) {
  return !number.isComplex() && !number.isSymbolic() && std::abs(number.toDouble()) < 1e30;
}

/// `operands` are in the order in which stock's loop gets them, which decides the result's strides.
Verdict take_curve(Job& job, Curve curve, const at::Tensor& x, const at::Tensor* y,
                   c10::ArrayRef<const at::Tensor*> operands,
                   std::array<float, 2> parameters = {}) {
  GEMCUT_REQUIRE(judge_real(x));
  at::DimVector sizes(x.sizes());
  if (y != nullptr) {
    GEMCUT_REQUIRE(judge_like(x, *y));
    if (!at::are_expandable(sizes, y->sizes())) return Verdict::arguments;
    sizes = at::infer_size_dimvector(sizes, y->sizes());
  }
  return take_rounded(
      job, x.device(), {{sizes, x.scalar_type(), strides_of_elementwise(sizes, operands)}},
      [&](const Context& context) {
        const View second = input_view(y != nullptr ? *y : x);
        map_curve(curve, parameters, input_view(x), y != nullptr ? &second : nullptr,
                  output_view(job.result()), context);
      });
}

template <Curve Kind>
Verdict plan_of_one(Job& job, const at::Tensor& input) {
  return take_curve(job, Kind, input, nullptr, &input);
}

template <Curve Kind>
Verdict plan_of_two(Job& job, const at::Tensor& first, const at::Tensor& second) {
  return take_curve(job, Kind, first, &second, {&first, &second});
}

template <Curve Kind>
Verdict plan_gradient(Job& job, const at::Tensor& gradient, const at::Tensor& input) {
  return take_curve(job, Kind, input, &gradient, {&gradient, &input});
}

/// Stock's exact form is at the limit.
bool gelu_gains(const at::Tensor& input, std::string_view form) {
  return form == "tanh" && gains(input);
}

Verdict plan_gelu(Job& job, const at::Tensor& input, std::string_view /*form*/) {
  return plan_of_one<Curve::gelu>(job, input);
}

bool gelu_gradient_gains(const at::Tensor& /*gradient*/, const at::Tensor& input,
                         std::string_view form) {
  return gelu_gains(input, form);
}

Verdict plan_gelu_gradient(Job& job, const at::Tensor& gradient, const at::Tensor& input,
                           std::string_view /*form*/) {
  return plan_gradient<Curve::gelu_gradient>(job, gradient, input);
}

/// In float32, stock's library rounds almost perfectly, and we would have over twice its error.
bool tanh_gains(const at::Tensor& input) { return is_half(input.scalar_type()) && gains(input); }

/// These are computed in float64, which needs wide vectors to beat stock's scalar code.
template <class... Others>
bool special_gains(const at::Tensor& input, const Others&... /*others*/) {
  return gains(input) && (takes_every_call() || detail::active_isa() >= detail::Isa::avx2);
}

/// For 16 bits, stock has vector code.
bool hyperbola_gains(const at::Tensor& input) {
  return input.scalar_type() == at::kFloat && special_gains(input);
}

/// Stock takes these from MKL, which doesn't use AVX-512 on AMD's processors.
bool angle_gains(const at::Tensor& input) {
  static const bool is_slow = detail::product_units().is_amd && at::hasMKL();
  return (is_slow || takes_every_call()) && hyperbola_gains(input);
}

Verdict plan_softplus(Job& job, const at::Tensor& input, const at::Scalar& beta,
                      const at::Scalar& threshold) {
  if (!is_moderate(beta) || !is_moderate(threshold)) return Verdict::arguments;
  return take_curve(job, Curve::softplus, input, nullptr, &input,
                    {beta.toFloat(), threshold.toFloat()});
}

/// Looks at a few elements that are spread over every dimension.
bool seems_positive(const at::Tensor& input) {
  constexpr std::int64_t kSamples = 32;
  if (judge_memory(input) != Verdict::ours) return false;
  const auto* const bytes = static_cast<const std::int8_t*>(input.const_data_ptr());
  for (std::int64_t sample = 0; sample < kSamples; ++sample) {
    std::int64_t offset = 0;
    for (int dim = 0; dim < input.dim(); ++dim) {
      const std::int64_t share = sample * (2 * dim + 1) % kSamples;
      offset += input.sizes()[dim] * share / kSamples * input.strides()[dim];
    }
    if (bytes[(offset + 1) * input.element_size() - 1] < 0) return false;  // It has the sign.
  }
  return true;
}

/// Stock skips the exponential for positive numbers, and is then at the limit.
bool elu_gains(const at::Tensor& input, const at::Scalar& /*alpha*/, const at::Scalar& /*scale*/,
               const at::Scalar& /*input_scale*/) {
  return gains(input) && (takes_every_call() || (input.numel() >= 4096 && !seems_positive(input)));
}

Verdict plan_elu(Job& job, const at::Tensor& input, const at::Scalar& alpha,
                 const at::Scalar& scale, const at::Scalar& input_scale) {
  if (!is_moderate(alpha) || !is_moderate(scale) || !is_moderate(input_scale) ||
      input_scale.toDouble() != 1)
    return Verdict::arguments;
  return take_curve(job, Curve::elu, input, nullptr, &input,
                    {alpha.toFloat() * scale.toFloat(), scale.toFloat()});
}

/// The second result is kept for the gradient.
Verdict plan_log_sigmoid(Job& job, const at::Tensor& input) {
  GEMCUT_REQUIRE(judge_real(input));
  const Form form{input.sizes(), input.scalar_type()};
  return take_rounded(job, input.device(), {form, form}, [&](const Context& context) {
    const View x = input_view(input);
    const View decays = output_view(job.result(1));
    map_curve(Curve::decay, {}, x, nullptr, decays, context);
    map_curve(Curve::log_sigmoid, {}, x, &decays, output_view(job.result(0)), context);
  });
}

template <Curve Kind>
Verdict plan_loss(Job& job, const at::Tensor& input, const at::Tensor& targets,
                  const OptionalTensor& weights, std::int64_t reduction) {
  enum Reduction : std::uint8_t { kNone, kMean, kSum };
  GEMCUT_REQUIRE(judge_real(input));
  GEMCUT_REQUIRE(judge_like(input, targets));
  const std::optional<View> factors =
      is_given(weights) && judge_like(input, *weights) == Verdict::ours
          ? broadcast_to(*weights, input.sizes())
          : std::nullopt;
  if (targets.sizes() != input.sizes() || is_given(weights) != factors.has_value() ||
      reduction < kNone || reduction > kSum)
    return Verdict::arguments;
  // Stock's strides would follow from a chain of operators.
  if (reduction == kNone && !(input.is_contiguous() && targets.is_contiguous()))
    return Verdict::layout;
  const at::ScalarType dtype = input.scalar_type();
  const Form form{reduction == kNone ? input.sizes() : at::IntArrayRef(), dtype};
  return take_rounded(job, input.device(), {form}, [&](const Context& context) {
    const at::Tensor losses =
        reduction == kNone
            ? job.result()
            : new_tensor(input.sizes(), at::infer_dense_strides(input.sizes(), input.strides()),
                         dtype, at::kCPU);
    const View each = output_view(losses);
    const View y = input_view(targets);
    map_curve(Kind, {}, input_view(input), &y, each, context);
    if (factors) pointwise(Binary::multiply, each, *factors, each, context);
    if (reduction == kNone) return;
    reduce(reduction == kMean ? Statistic::mean : Statistic::sum,
           viewed_as(losses, {losses.numel()}), viewed_as(job.result(), {1}), {}, context);
  });
}

bool logit_loss_gains(const at::Tensor& input, const at::Tensor& /*targets*/,
                      const OptionalTensor& /*weights*/, const OptionalTensor& positive_weights,
                      std::int64_t /*reduction*/) {
  return gains(input) && !is_given(positive_weights);
}

Verdict plan_logit_loss(Job& job, const at::Tensor& input, const at::Tensor& targets,
                        const OptionalTensor& weights, const OptionalTensor& /*positive_weights*/,
                        std::int64_t reduction) {
  return plan_loss<Curve::logit_loss>(job, input, targets, weights, reduction);
}

bool margin_loss_gains(const at::Tensor& input, const at::Tensor& /*targets*/,
                       std::int64_t /*reduction*/) {
  return gains(input);
}

Verdict plan_margin_loss(Job& job, const at::Tensor& input, const at::Tensor& targets,
                         std::int64_t reduction) {
  return plan_loss<Curve::margin_loss>(job, input, targets, {}, reduction);
}

bool probability_loss_gains(const at::Tensor& input, const at::Tensor& /*targets*/,
                            const OptionalTensor& /*weights*/, std::int64_t /*reduction*/) {
  return gains(input);
}

}  // namespace

GEMCUT_BIND(activation, bindings) {
  using at::Scalar;
  using at::Tensor;
  bindings.on_cpu<ops::gelu>(gelu_gains, plan_gelu);
  bindings.on_cpu<ops::gelu_backward>(gelu_gradient_gains, plan_gelu_gradient);
  bindings.on_cpu<ops::mish>(gains<>, plan_of_one<Curve::mish>);
  bindings.on_cpu<ops::mish_backward>(gains<Tensor>, plan_gradient<Curve::mish_gradient>);
  bindings.on_cpu<ops::softplus>(gains<Scalar, Scalar>, plan_softplus);
  bindings.on_cpu<ops::elu>(elu_gains, plan_elu);
  bindings.on_cpu<ops::tanh>(tanh_gains, plan_of_one<Curve::tanh>);
  bindings.on_cpu<ops::log_sigmoid_forward>(gains<>, plan_log_sigmoid);
  bindings.on_cpu<ops::logaddexp>(gains<Tensor>, plan_of_two<Curve::log_add_exp>);
  bindings.on_cpu<ops::asin>(angle_gains, plan_of_one<Curve::asin>);
  bindings.on_cpu<ops::acos>(angle_gains, plan_of_one<Curve::acos>);
  bindings.on_cpu<ops::atan>(angle_gains, plan_of_one<Curve::atan>);
  bindings.on_cpu<ops::sinh>(hyperbola_gains, plan_of_one<Curve::sinh>);
  bindings.on_cpu<ops::cosh>(hyperbola_gains, plan_of_one<Curve::cosh>);
  bindings.on_cpu<ops::asinh>(special_gains<>, plan_of_one<Curve::asinh>);
  bindings.on_cpu<ops::acosh>(special_gains<>, plan_of_one<Curve::acosh>);
  bindings.on_cpu<ops::sinc>(special_gains<>, plan_of_one<Curve::sinc>);
  bindings.on_cpu<ops::digamma>(special_gains<>, plan_of_one<Curve::digamma>);
  bindings.on_cpu<ops::lgamma>(special_gains<>, plan_of_one<Curve::log_gamma>);
  bindings.on_cpu<ops::xlogy_Tensor>(special_gains<Tensor>, plan_of_two<Curve::x_log_y>);
  bindings.on_cpu<ops::special_xlog1py>(special_gains<Tensor>, plan_of_two<Curve::x_log1p_y>);
  bindings.on_cpu<ops::soft_margin_loss>(margin_loss_gains, plan_margin_loss);
  bindings.on_cpu<ops::binary_cross_entropy>(probability_loss_gains,
                                             plan_loss<Curve::probability_loss>);
  bindings.on_cpu<ops::binary_cross_entropy_with_logits>(logit_loss_gains, plan_logit_loss);
}

}  // namespace gemcut::torch_adapter::activation_family
