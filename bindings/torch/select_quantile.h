// quantile and nanquantile. They are composites, with no derivative of their own: where a gradient
// is needed we only find the two neighbours, and differentiable operators do the rest.
#pragma once

#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/nanquantile_ops.h>
#include <ATen/ops/quantile_ops.h>
#include <c10/util/strides.h>
#include <torch/headeronly/version.h>

#include "gemcut/detail/quantile.h"
#include "hooks/hook.h"
#include "hooks/picks.h"

namespace gemcut::torch_adapter::select_family {

/// One call. The core writes a tensor of the input's sizes with the quantiles along the reduced
/// dimension, which is then viewed in stock's shape and strides.
class QuantileCall {
 public:
  using Dim = std::optional<std::int64_t>;

  /// `q` is undefined if the fraction is the number `single_q`.
  QuantileCall(const at::Tensor& input, at::Tensor q, double single_q, Dim dim, bool keepdim,
               std::string_view interpolation, bool skips_nan)
      : input_(input),
        q_(std::move(q)),
        single_q_(input.scalar_type() == at::kFloat ? static_cast<float>(single_q) : single_q),
        is_single_q_valid_(0 <= single_q && single_q <= 1),
        dim_(dim),
        keepdim_(keepdim),
        interpolation_(detail::interpolation_named(interpolation)),
        skips_nan_(skips_nan) {}

  Verdict plan(Job& job) const {
    GEMCUT_REQUIRE(judge());
    if (has_stock_result()) job.ties = Ties::bits;
    // Ties decide which element gets the gradient. If stock decomposes the call, our hook on its
    // sort finds them.
    if (job.must_match_stock() && wants_gradient()) return Verdict::layout;
    if (!job.has_targets()) {
      return job.take(input_.device(), {}, [&](const Context& context) { job.give(run(context)); });
    }
    if (wants_gradient()) return Verdict::layout;
    return job.take(input_.device(), {{result_sizes(), input_.scalar_type()}},
                    [&](const Context& context) { job.result().copy_(run(context)); });
  }

 private:
  [[nodiscard]] Verdict judge() const {
    const auto is_readable = [](const at::Tensor& tensor) {
      return is_plain(tensor) && !tensor._fw_grad(0).defined();
    };
    if (!is_readable(input_) || (q_.defined() && !is_readable(q_))) return Verdict::layout;
    if (!input_.is_floating_point()) return Verdict::dtype;
    GEMCUT_REQUIRE(judge_tensor(input_));
    const bool is_valid =
        input_.numel() > 0 && interpolation_ && (!dim_ || has_dim(input_, *dim_)) && is_q_valid();
    if (!is_valid) return Verdict::arguments;
    return q_.defined() ? judge_tensor(q_) : Verdict::ours;
  }

  [[nodiscard]] at::Tensor run(const Context& context) const {
    if (wants_gradient()) return as_result(differentiable(context));
    const at::Tensor source = dim_ ? input_ : evenly_spaced(input_);
    const at::Tensor values = new_answers(input_.scalar_type());
    const View view = output_view(values);
    select(source, {.values = &view}, context);
    return as_result(values);
  }

  [[nodiscard]] bool is_q_valid() const {
    if (!q_.defined()) return is_single_q_valid_;
    if (q_.dim() > 1 || q_.scalar_type() != input_.scalar_type() || q_.device() != input_.device())
      return false;
    return q_.is_cuda() || q_.ge(0).logical_and_(q_.le(1)).all().item<bool>();
  }

  [[nodiscard]] bool wants_gradient() const {
    return needs_gradient(input_) || (q_.defined() && needs_gradient(q_));
  }

  [[nodiscard]] bool is_along_dim() const { return dim_ && input_.dim() > 0; }
  [[nodiscard]] std::int64_t axis() const {
    return is_along_dim() ? c10::maybe_wrap_dim(*dim_, input_.dim()) : 0;
  }
  [[nodiscard]] std::int64_t length() const {
    return is_along_dim() ? input_.size(axis()) : input_.numel();
  }
  [[nodiscard]] std::int64_t count() const { return q_.defined() ? q_.numel() : 1; }
  [[nodiscard]] bool lists_quantiles() const { return q_.defined() && q_.dim() == 1; }

  /// Stock's limit on the length went in the same release as its float32 ranks.
  static constexpr bool kIsBefore214 = TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 14;

  [[nodiscard]] bool has_stock_result() const {
    return input_.element_size() >= 4 && (!kIsBefore214 || length() <= 1 << 24);
  }

  [[nodiscard]] bool ranks_in_float32() const {
    return kIsBefore214 && input_.scalar_type() == at::kFloat && has_stock_result();
  }

  [[nodiscard]] at::DimVector batch_sizes() const {
    if (!is_along_dim()) return at::DimVector(keepdim_ ? input_.dim() : 0, 1);
    at::DimVector sizes(input_.sizes());
    sizes[axis()] = 1;
    if (!keepdim_) sizes.erase(sizes.begin() + axis());
    return sizes;
  }

  [[nodiscard]] at::DimVector result_sizes() const {
    at::DimVector sizes = batch_sizes();
    if (lists_quantiles()) sizes.insert(sizes.begin(), count());
    return sizes;
  }

  /// The quantiles of a row are neighbours in memory, as stock's are.
  [[nodiscard]] at::Tensor new_answers(at::ScalarType dtype) const {
    at::DimVector sizes = is_along_dim() ? at::DimVector(input_.sizes()) : at::DimVector{1};
    sizes[axis()] = 1;
    at::DimVector strides = c10::contiguous_strides(sizes);
    for (std::int64_t& stride : strides) stride *= std::max<std::int64_t>(count(), 1);
    sizes[axis()] = count();
    strides[axis()] = 1;
    return new_tensor(sizes, strides, dtype, input_.device());
  }

  [[nodiscard]] at::Tensor as_result(const at::Tensor& answers) const {
    if (wants_gradient()) {
      return answers.movedim(axis(), -1).contiguous().movedim(-1, 0).reshape(result_sizes());
    }
    at::DimVector strides = c10::contiguous_strides(batch_sizes());
    for (std::int64_t& stride : strides) stride *= std::max<std::int64_t>(count(), 1);
    if (lists_quantiles()) strides.insert(strides.begin(), 1);
    answers.unsafeGetTensorImpl()->set_sizes_and_strides(result_sizes(), strides);
    return answers;
  }

  void select(const at::Tensor& source, detail::QuantileCall call, const Context& context) const {
    // Stock's kernels for x86 without AVX2 have no fused multiply-add.
#ifdef __x86_64__
    static const bool cpu_fuses = at::get_cpu_capability().starts_with("AVX");
    call.fuses_multiply_add = source.is_cuda() || cpu_fuses;
#endif
    const std::optional<View> q = q_.defined() ? std::optional(input_view(q_)) : std::nullopt;
    call.q = q ? &*q : nullptr;
    call.single_q = single_q_;
    call.ranks_in_float32 = ranks_in_float32();
    detail::quantile(input_view(source), call,
                     {.dim = is_along_dim() ? std::optional<int>(axis()) : std::nullopt,
                      .interpolation = interpolation_.value_or(Interpolation::linear),
                      .skip_nan = skips_nan_},
                     context);
  }

  [[nodiscard]] at::Tensor differentiable(const Context& context) const {
    const at::Tensor source = is_along_dim() ? input_ : input_.reshape({-1});
    const at::Tensor lower = new_answers(at::kLong);
    const at::Tensor upper = new_answers(at::kLong);
    const View lower_view = output_view(lower);
    const View upper_view = output_view(upper);
    select(source, {.lower_indices = &lower_view, .upper_indices = &upper_view}, context);

    at::Tensor below = source.gather(axis(), lower);
    if (interpolation_ != Interpolation::linear && interpolation_ != Interpolation::midpoint)
      return below;
    const at::ScalarType exact = c10::promoteTypes(input_.scalar_type(), at::kFloat);
    const at::Tensor weights = interpolation_ == Interpolation::linear
                                   ? linear_weights(source, below).to(exact)
                                   : below.new_full({}, 0.5, below.options().dtype(exact));
    return below.to(exact)
        .lerp(source.gather(axis(), upper).to(exact), weights)
        .to(input_.scalar_type());
  }

  /// The interpolation weights, computed from q by differentiable operators so that q gets its
  /// gradient.
  [[nodiscard]] at::Tensor linear_weights(const at::Tensor& source, const at::Tensor& below) const {
    const at::ScalarType dtype = ranks_in_float32() ? at::kFloat : at::kDouble;
    at::DimVector along_axis(source.dim(), 1);
    along_axis[axis()] = count();
    const at::Tensor q =
        q_.defined() ? q_.to(dtype) : source.new_full({}, single_q_, source.options().dtype(dtype));
    const at::Tensor ranks =
        skips_nan_
            ? q.reshape(along_axis).mul(source.isnan().logical_not_().sum(axis(), true).sub_(1))
            : q.reshape(along_axis).mul(length() - 1);
    return ranks.frac().where(below.isnan().logical_not_(), 0);
  }

  const at::Tensor& input_;
  at::Tensor q_;
  double single_q_;
  bool is_single_q_valid_;
  Dim dim_;
  bool keepdim_;
  std::optional<Interpolation> interpolation_;
  bool skips_nan_;
};

template <bool SkipsNan>
Verdict plan_quantiles(Job& job, const at::Tensor& input, const at::Tensor& q,
                       QuantileCall::Dim dim, bool keepdim, std::string_view interpolation) {
  return QuantileCall(input, q, 0, dim, keepdim, interpolation, SkipsNan).plan(job);
}

template <bool SkipsNan>
Verdict plan_quantile(Job& job, const at::Tensor& input, double q, QuantileCall::Dim dim,
                      bool keepdim, std::string_view interpolation) {
  return QuantileCall(input, {}, q, dim, keepdim, interpolation, SkipsNan).plan(job);
}

inline void bind_quantiles(Bindings& bindings) {
  const auto parts = {"sort", "topk"};
  bindings.as_composite<ops::quantile, ops::quantile_out>(plan_quantiles<false>, parts);
  bindings.as_composite<ops::nanquantile, ops::nanquantile_out>(plan_quantiles<true>, parts);
  bindings.as_composite<ops::quantile_scalar, ops::quantile_scalar_out>(plan_quantile<false>,
                                                                        parts);
  bindings.as_composite<ops::nanquantile_scalar, ops::nanquantile_scalar_out>(plan_quantile<true>,
                                                                              parts);
}

}  // namespace gemcut::torch_adapter::select_family
