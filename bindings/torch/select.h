// topk, kthvalue, median and nanmedian. Autograd sits above these and needs nothing from us.
#pragma once

#include <ATen/ops/kthvalue_ops.h>
#include <ATen/ops/median_ops.h>
#include <ATen/ops/nanmedian_ops.h>
#include <ATen/ops/topk_ops.h>

#include "gemcut/select.h"
#include "hook.h"
#include "picks.h"
#include "quantile.h"

namespace gemcut::torch_adapter::select_family {

inline Operator topk{.name = "topk"};
inline Operator kthvalue{.name = "kthvalue"};
inline Operator median{.name = "median"};
inline Operator nanmedian{.name = "nanmedian"};

/// Stock refuses bool here too.
inline Verdict judge_input(const at::Tensor& input) {
  return input.scalar_type() == at::kBool ? Verdict::dtype : judge_common_dtype(input);
}

inline Verdict judge_row(const at::Tensor& input, std::int64_t dim, std::int64_t k,
                         std::int64_t least_k) {
  const bool is_valid = has_dim(input, dim) && least_k <= k && k <= length_along(input, dim);
  return is_valid ? judge_input(input) : Verdict::arguments;
}

struct Topk {
  static Ties ties(const at::Tensor&, const c10::SymInt&, std::int64_t, bool, bool sorted,
                   const auto&...) {
    return sorted ? Ties::positions : Ties::unordered_positions;
  }

  static Verdict judge(const at::Tensor& input, const c10::SymInt& k, std::int64_t dim, bool,
                       bool) {
    return judge_row(input, dim, k.expect_int(), input.dim() == 0 ? 1 : 0);
  }
  static Verdict judge(const at::Tensor& input, const c10::SymInt& k, std::int64_t dim,
                       bool largest, bool sorted, at::Tensor& values, at::Tensor& indices) {
    const Verdict verdict = judge(input, k, dim, largest, sorted);
    return verdict != Verdict::ours
               ? verdict
               : Picks(input, dim, k.expect_int(), true).judge(values, indices);
  }

  static std::tuple<at::Tensor, at::Tensor> run(const at::Tensor& input, const c10::SymInt& k,
                                                std::int64_t dim, bool largest, bool /*sorted*/) {
    const Picks picks(input, dim, k.expect_int(), true);
    std::tuple results(picks.make(input.scalar_type()), picks.make(at::kLong));
    fill(picks, largest, std::get<0>(results), std::get<1>(results));
    return results;
  }
  static std::tuple<at::Tensor&, at::Tensor&> run(const at::Tensor& input, const c10::SymInt& k,
                                                  std::int64_t dim, bool largest, bool /*sorted*/,
                                                  at::Tensor& values, at::Tensor& indices) {
    const Picks picks(input, dim, k.expect_int(), true);
    picks.resize(values, indices);
    fill(picks, largest, values, indices);
    return {values, indices};
  }

 private:
  static void fill(const Picks& picks, bool largest, const at::Tensor& values,
                   const at::Tensor& indices) {
    gemcut::topk(input_view(picks.input()), picks.count(), picks.view(values), picks.view(indices),
                 {.dim = picks.dim(), .largest = largest}, Loans(values.device()).context());
  }
};

struct KthValue {
  static Ties ties(const auto&...) { return Ties::positions; }

  static Verdict judge(const at::Tensor& input, const c10::SymInt& k, std::int64_t dim,
                       bool keepdim, at::Tensor& values, at::Tensor& indices) {
    const Verdict verdict = judge_row(input, dim, k.expect_int(), 1);
    return verdict != Verdict::ours ? verdict
                                    : Picks(input, dim, 1, keepdim).judge(values, indices);
  }
  static std::tuple<at::Tensor&, at::Tensor&> run(const at::Tensor& input, const c10::SymInt& k,
                                                  std::int64_t dim, bool keepdim,
                                                  at::Tensor& values, at::Tensor& indices) {
    const Picks picks(input, dim, 1, keepdim);
    picks.resize(values, indices);
    gemcut::kthvalue(input_view(input), k.expect_int(), picks.view(values), picks.view(indices),
                     {.dim = picks.dim()}, Loans(input.device()).context());
    return {values, indices};
  }
};

template <bool SkipsNan>
struct Median {
  static Ties ties(const at::Tensor& input, const auto&... dim_and_outs) {
    return sizeof...(dim_and_outs) == 0 ? ties_among_values(input) : Ties::positions;
  }

  static Verdict judge(const at::Tensor& input) {
    return input.numel() == 0 ? Verdict::arguments : judge_input(input);
  }
  static at::Tensor run(const at::Tensor& input) {
    at::Tensor value = new_tensor({}, {}, input.scalar_type(), input.device());
    const at::Tensor dense = evenly_spaced(input);
    gemcut::median(input_view(dense), output_view(value),
                   {.dim = std::nullopt, .skip_nan = SkipsNan}, Loans(input.device()).context());
    return value;
  }

  static Verdict judge(const at::Tensor& input, std::int64_t dim, bool keepdim, at::Tensor& values,
                       at::Tensor& indices) {
    return KthValue::judge(input, 1, dim, keepdim, values, indices);
  }
  static std::tuple<at::Tensor&, at::Tensor&> run(const at::Tensor& input, std::int64_t dim,
                                                  bool keepdim, at::Tensor& values,
                                                  at::Tensor& indices) {
    const Picks picks(input, dim, 1, keepdim);
    picks.resize(values, indices);
    gemcut::median(input_view(input), picks.view(values), picks.view(indices),
                   {.dim = picks.dim(), .skip_nan = SkipsNan}, Loans(input.device()).context());
    return {values, indices};
  }
};

inline void register_with(Registrar& registrar) {
  registrar.on_devices<at::_ops::topk, topk, Topk>();
  registrar.on_devices<at::_ops::topk_values, topk, Topk>();
  registrar.on_devices<at::_ops::kthvalue_values, kthvalue, KthValue>();
  registrar.on_devices<at::_ops::median, median, Median<false>>();
  registrar.on_devices<at::_ops::median_dim_values, median, Median<false>>();
  registrar.on_devices<at::_ops::nanmedian, nanmedian, Median<true>>();
  registrar.on_devices<at::_ops::nanmedian_dim_values, nanmedian, Median<true>>();
  register_quantiles(registrar);
}

}  // namespace gemcut::torch_adapter::select_family
