// max, min, argmax, argmin, amax, amin, aminmax, cummax and cummin.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/_cummax_helper_ops.h>
#include <ATen/ops/_cummin_helper_ops.h>
#include <ATen/ops/amax_ops.h>
#include <ATen/ops/amin_ops.h>
#include <ATen/ops/aminmax_ops.h>
#include <ATen/ops/argmax_ops.h>
#include <ATen/ops/argmin_ops.h>
#include <ATen/ops/cummax_ops.h>
#include <ATen/ops/cummin_ops.h>
#include <ATen/ops/max_ops.h>
#include <ATen/ops/min_ops.h>

#include "gemcut/extrema.h"
#include "hook.h"
#include "tensors.h"

namespace gemcut::torch_adapter::extrema_family {

inline Operator max{"max"};
inline Operator min{"min"};
inline Operator argmax{"argmax"};
inline Operator argmin{"argmin"};
inline Operator amax{"amax"};
inline Operator amin{"amin"};
inline Operator aminmax{"aminmax"};
inline Operator cummax{"cummax"};
inline Operator cummin{"cummin"};

/// An input and the dimensions to reduce, which are all if none is named.
class Reduced {
 public:
  Reduced(const at::Tensor& input, at::IntArrayRef dims, bool keepdim)
      : input_(input), keepdim_(keepdim), verdict_(judge_common_dtype(input)) {
    if (verdict_ == Verdict::ours && !choose(dims)) verdict_ = Verdict::arguments;
  }

  static Reduced over(const at::Tensor& input, std::optional<std::int64_t> dim, bool keepdim) {
    return {input, dim ? at::IntArrayRef(*dim) : at::IntArrayRef(), keepdim};
  }

  [[nodiscard]] Verdict judge(std::initializer_list<Out> outs = {}) const {
    return verdict_ == Verdict::ours ? judge_outs(input_, outs) : verdict_;
  }

  [[nodiscard]] Out values(const at::Tensor& tensor) const {
    return {.tensor = tensor, .sizes = sizes_, .dtype = input_.scalar_type()};
  }
  [[nodiscard]] Out indices(const at::Tensor& tensor) const {
    return {.tensor = tensor, .sizes = sizes_, .dtype = at::kLong};
  }

  /// Makes the result if it is undefined, or else resizes it. The view keeps reduced dimensions.
  [[nodiscard]] View prepare(at::Tensor& result, at::ScalarType dtype) const {
    if (result.defined()) {
      values(result).resize(c10::contiguous_strides(sizes_));
    } else {
      result = new_contiguous(sizes_, dtype, input_.device());
    }
    return output_view(result, input_.dim(), is_reduced_);
  }

 private:
  /// False if stock raises an error for these dimensions.
  bool choose(at::IntArrayRef dims) {
    const at::IntArrayRef sizes = input_.sizes();
    const auto rank = std::max<std::int64_t>(input_.dim(), 1);
    if (dims.empty()) is_reduced_.set();
    for (const std::int64_t dim : dims) {
      if (!has_dim(input_, dim) || is_reduced_[(dim + rank) % rank]) return false;
      is_reduced_.set((dim + rank) % rank);
    }
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      if (is_reduced_[dim] && sizes[dim] == 0) return false;
      if (!is_reduced_[dim] || keepdim_) sizes_.push_back(is_reduced_[dim] ? 1 : sizes[dim]);
    }
    return true;
  }

  const at::Tensor& input_;
  bool keepdim_;
  Verdict verdict_;
  DimSet is_reduced_;
  at::DimVector sizes_;
};

using OneResult = void (*)(const View&, const View&, const Context&);
using TwoResults = void (*)(const View&, const View&, const View&, const Context&);
using Tensors = std::tuple<at::Tensor, at::Tensor>;
using Outs = std::tuple<at::Tensor&, at::Tensor&>;
using OptionalDim = std::optional<std::int64_t>;

/// amax and amin, and max and min of a whole tensor.
template <OneResult Find>
struct Values {
  static Ties ties(const at::Tensor& input, const auto&...) { return ties_among_values(input); }

  static Verdict judge(const at::Tensor& input, at::IntArrayRef dims = {}, bool keepdim = false) {
    return Reduced(input, dims, keepdim).judge();
  }
  static at::Tensor run(const at::Tensor& input, at::IntArrayRef dims = {}, bool keepdim = false) {
    at::Tensor values;
    run(input, dims, keepdim, values);
    return values;
  }

  static Verdict judge(const at::Tensor& input, at::IntArrayRef dims, bool keepdim,
                       at::Tensor& values) {
    const Reduced reduced(input, dims, keepdim);
    return reduced.judge({reduced.values(values)});
  }
  static at::Tensor& run(const at::Tensor& input, at::IntArrayRef dims, bool keepdim,
                         at::Tensor& values) {
    const View result = Reduced(input, dims, keepdim).prepare(values, input.scalar_type());
    Find(input_view(input), result, Loans(input.device()).context());
    return values;
  }

  static Verdict judge(const at::Tensor& input, at::Tensor& value) {
    return judge(input, {}, false, value);
  }
  static at::Tensor& run(const at::Tensor& input, at::Tensor& value) {
    return run(input, {}, false, value);
  }
};

/// argmax and argmin.
template <OneResult Find>
struct Indices {
  static Verdict judge(const at::Tensor& input, OptionalDim dim, bool keepdim) {
    if (input.scalar_type() == at::kBool) return Verdict::dtype;
    return Reduced::over(input, dim, keepdim).judge();
  }
  static at::Tensor run(const at::Tensor& input, OptionalDim dim, bool keepdim) {
    at::Tensor indices;
    run(input, dim, keepdim, indices);
    return indices;
  }

  static Verdict judge(const at::Tensor& input, OptionalDim dim, bool keepdim,
                       at::Tensor& indices) {
    if (input.scalar_type() == at::kBool) return Verdict::dtype;
    const Reduced reduced = Reduced::over(input, dim, keepdim);
    return reduced.judge({reduced.indices(indices)});
  }
  static at::Tensor& run(const at::Tensor& input, OptionalDim dim, bool keepdim,
                         at::Tensor& indices) {
    const View result = Reduced::over(input, dim, keepdim).prepare(indices, at::kLong);
    Find(input_view(input), result, Loans(input.device()).context());
    return indices;
  }
};

/// max and min along a dimension, whose second result is indices, and aminmax.
template <TwoResults Find, bool HasIndices>
struct Pair {
  static Ties ties(const at::Tensor& input, const auto&...) {
    return HasIndices ? Ties::fixed : ties_among_values(input);
  }

  static Verdict judge(const at::Tensor& input, OptionalDim dim, bool keepdim) {
    return has_odd_shape(input, dim, keepdim) ? Verdict::arguments
                                              : Reduced::over(input, dim, keepdim).judge();
  }
  static Tensors run(const at::Tensor& input, OptionalDim dim, bool keepdim) {
    Tensors results;
    run(input, dim, keepdim, std::get<0>(results), std::get<1>(results));
    return results;
  }

  static Verdict judge(const at::Tensor& input, OptionalDim dim, bool keepdim, at::Tensor& first,
                       at::Tensor& second) {
    if (has_odd_shape(input, dim, keepdim)) return Verdict::arguments;
    const Reduced reduced = Reduced::over(input, dim, keepdim);
    return reduced.judge(
        {reduced.values(first), HasIndices ? reduced.indices(second) : reduced.values(second)});
  }
  static Outs run(const at::Tensor& input, OptionalDim dim, bool keepdim, at::Tensor& first,
                  at::Tensor& second) {
    const Reduced reduced = Reduced::over(input, dim, keepdim);
    const View first_view = reduced.prepare(first, input.scalar_type());
    const View second_view = reduced.prepare(second, HasIndices ? at::kLong : input.scalar_type());
    Find(input_view(input), first_view, second_view, Loans(input.device()).context());
    return {first, second};
  }

 private:
  /// For a whole aminmax with `keepdim`, stock's CUDA result differs in shape from its CPU one.
  static bool has_odd_shape(const at::Tensor& input, OptionalDim dim, bool keepdim) {
    return keepdim && !dim && input.is_cuda();
  }
};

/// With `out=`, stock's cummax and cummin size the results and leave the work to a helper.
template <auto Scan>
struct Running {
  static Verdict judge(const at::Tensor& input, std::int64_t dim) {
    return has_dim(input, dim) ? judge_common_dtype(input) : Verdict::arguments;
  }
  static Tensors run(const at::Tensor& input, std::int64_t dim) {
    Tensors results{new_contiguous(input.sizes(), input.scalar_type(), input.device()),
                    new_contiguous(input.sizes(), at::kLong, input.device())};
    fill(input, std::get<0>(results), std::get<1>(results), dim);
    return results;
  }

  static Verdict judge(const at::Tensor& input, at::Tensor& values, at::Tensor& indices,
                       std::int64_t dim) {
    if (const Verdict verdict = judge_common_dtype(input); verdict != Verdict::ours) return verdict;
    const Out values_out{.tensor = values, .sizes = input.sizes(), .dtype = input.scalar_type()};
    const Out indices_out{.tensor = indices, .sizes = input.sizes(), .dtype = at::kLong};
    if (!has_dim(input, dim) || values_out.needs_resize() || indices_out.needs_resize()) {
      return Verdict::arguments;
    }
    return judge_outs(input, {values_out, indices_out});
  }
  static void run(const at::Tensor& input, at::Tensor& values, at::Tensor& indices,
                  std::int64_t dim) {
    // Stock may just have sized them, and not touched their pages.
    for (const at::Tensor* const result : {&values, &indices}) {
      if (!result->is_cpu() || !result->is_contiguous()) continue;
      detail::prefer_huge_pages(result->mutable_data_ptr(), result->nbytes());
    }
    fill(input, values, indices, dim);
  }

 private:
  static void fill(const at::Tensor& input, const at::Tensor& values, const at::Tensor& indices,
                   std::int64_t dim) {
    Scan(input_view(input), output_view(values), output_view(indices),
         {.dim = static_cast<int>(dim)}, Loans(input.device()).context());
  }
};

template <Operator& Owner, class Kernel, class Overload, class OutOverload>
void hook_both(Registrar& registrar) {
  registrar.on_devices<Overload, Owner, Kernel>();
  registrar.on_devices<OutOverload, Owner, Kernel>();
}

inline void register_with(Registrar& registrar) {
  namespace ops = at::_ops;
  hook_both<max, Values<gemcut::amax>, ops::max, ops::max_unary_out>(registrar);
  hook_both<min, Values<gemcut::amin>, ops::min, ops::min_unary_out>(registrar);
  hook_both<max, Pair<gemcut::amax, true>, ops::max_dim, ops::max_dim_max>(registrar);
  hook_both<min, Pair<gemcut::amin, true>, ops::min_dim, ops::min_dim_min>(registrar);
  hook_both<argmax, Indices<gemcut::argmax>, ops::argmax, ops::argmax_out>(registrar);
  hook_both<argmin, Indices<gemcut::argmin>, ops::argmin, ops::argmin_out>(registrar);
  hook_both<amax, Values<gemcut::amax>, ops::amax, ops::amax_out>(registrar);
  hook_both<amin, Values<gemcut::amin>, ops::amin, ops::amin_out>(registrar);
  hook_both<aminmax, Pair<gemcut::aminmax, false>, ops::aminmax, ops::aminmax_out>(registrar);
  hook_both<cummax, Running<gemcut::cummax>, ops::cummax, ops::_cummax_helper>(registrar);
  hook_both<cummin, Running<gemcut::cummin>, ops::cummin, ops::_cummin_helper>(registrar);
}

}  // namespace gemcut::torch_adapter::extrema_family
