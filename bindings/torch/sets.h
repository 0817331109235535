// mode, searchsorted and bucketize.
#pragma once

#include <ATen/ops/aminmax_ops.h>
#include <ATen/ops/bucketize_ops.h>
#include <ATen/ops/mode_ops.h>
#include <ATen/ops/result_type_ops.h>
#include <ATen/ops/searchsorted_ops.h>

#include "gemcut/sets.h"
#include "hook.h"
#include "picks.h"
#include "unique.h"

namespace gemcut::torch_adapter::sets_family {

inline Operator mode{.name = "mode"};
inline Operator searchsorted{.name = "searchsorted"};
inline Operator bucketize{.name = "bucketize"};

struct Mode {
  static Ties ties(const auto&...) { return Ties::most_frequent; }

  static Verdict judge(const at::Tensor& input, std::int64_t dim, bool /*keepdim*/) {
    return has_dim(input, dim) && length_along(input, dim) > 0 ? judge_common_dtype(input)
                                                               : Verdict::arguments;
  }
  static Verdict judge(const at::Tensor& input, std::int64_t dim, bool keepdim, at::Tensor& values,
                       at::Tensor& indices) {
    const Verdict verdict = judge(input, dim, keepdim);
    return verdict != Verdict::ours ? verdict
                                    : Picks(input, dim, 1, keepdim).judge(values, indices);
  }

  static std::tuple<at::Tensor, at::Tensor> run(const at::Tensor& input, std::int64_t dim,
                                                bool keepdim) {
    const Picks picks(input, dim, 1, keepdim);
    at::Tensor values = picks.make(input.scalar_type());
    at::Tensor indices = picks.make(at::kLong);
    return run(input, dim, keepdim, values, indices);
  }
  static std::tuple<at::Tensor&, at::Tensor&> run(const at::Tensor& input, std::int64_t dim,
                                                  bool keepdim, at::Tensor& values,
                                                  at::Tensor& indices) {
    const Picks picks(input, dim, 1, keepdim);
    picks.resize(values, indices);
    gemcut::mode(input_view(input), picks.view(values), picks.view(indices), {.dim = picks.dim()},
                 Loans(input.device()).context());
    return {values, indices};
  }
};

struct Searchsorted {
  using Side = std::optional<std::string_view>;
  using Sorter = std::optional<at::Tensor>;

  static Verdict judge(const at::Tensor& boundaries, const at::Tensor& values, bool is_narrow,
                       bool right, Side side, const Sorter& sorter) {
    for (const at::Tensor* const input : {&boundaries, &values}) {
      if (const Verdict verdict = judge_common_dtype(*input); verdict != Verdict::ours)
        return verdict;
    }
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
    return is_given(sorter) ? judge_sorter(*sorter, boundaries) : Verdict::ours;
  }
  static Verdict judge(const at::Tensor& boundaries, const at::Tensor& values, bool is_narrow,
                       bool right, Side side, const Sorter& sorter, at::Tensor& result) {
    const Verdict verdict = judge(boundaries, values, is_narrow, right, side, sorter);
    if (verdict != Verdict::ours) return verdict;
    const Out out{.tensor = result, .sizes = values.sizes(), .dtype = dtype_of_result(is_narrow)};
    if (out.collides_with(boundaries) || (is_given(sorter) && out.collides_with(*sorter)))
      return Verdict::overlap;
    return judge_outs(values, {out});
  }

  static at::Tensor run(const at::Tensor& boundaries, const at::Tensor& values, bool is_narrow,
                        bool right, Side side, const Sorter& sorter) {
    at::Tensor result = new_contiguous(values.sizes(), dtype_of_result(is_narrow), values.device());
    fill(boundaries, values, right || side == "right", sorter, result);
    return result;
  }
  static at::Tensor& run(const at::Tensor& boundaries, const at::Tensor& values, bool /*is_narrow*/,
                         bool right, Side side, const Sorter& sorter, at::Tensor& result) {
    at::native::resize_output(result, values.sizes());
    fill(boundaries, values, right || side == "right", sorter, result);
    return result;
  }

 private:
  static bool is_given(const Sorter& sorter) { return sorter && sorter->defined(); }
  static at::ScalarType dtype_of_result(bool is_narrow) { return is_narrow ? at::kInt : at::kLong; }

  /// Like stock, it waits for a GPU to check the indices.
  static Verdict judge_sorter(const at::Tensor& sorter, const at::Tensor& boundaries) {
    if (sorter.scalar_type() != at::kLong || sorter.sizes() != boundaries.sizes() ||
        sorter.device() != boundaries.device()) {
      return Verdict::arguments;
    }
    if (const Verdict verdict = judge_memory(sorter);
        verdict != Verdict::ours || sorter.numel() == 0)
      return verdict;
    const Scoped inside(is_inside_stock, true);
    const auto [least, greatest] = at::_ops::aminmax::call(sorter, std::nullopt, false);
    return least.item<std::int64_t>() >= 0 && greatest.item<std::int64_t>() < sorter.size(-1)
               ? Verdict::ours
               : Verdict::arguments;
  }

  static void fill(const at::Tensor& boundaries, const at::Tensor& values, bool right,
                   const Sorter& sorter, const at::Tensor& result) {
    if (boundaries.scalar_type() != values.scalar_type()) {
      const at::ScalarType common = at::_ops::result_type_Tensor::call(boundaries, values);
      return fill(boundaries.to(common), values.to(common), right, sorter, result);
    }
    SearchOptions options{.right = right};
    if (is_given(sorter)) options.sorter = input_view(*sorter);
    gemcut::searchsorted(input_view(boundaries), input_view(values), output_view(result), options,
                         Loans(values.device()).context());
  }
};

/// `out` is the `out=` tensor, if the overload has one.
struct Bucketize {
  static Verdict judge(const at::Tensor& values, const at::Tensor& boundaries, bool is_narrow,
                       bool right, auto&... out) {
    if (boundaries.dim() != 1) return Verdict::arguments;
    return Searchsorted::judge(boundaries, values, is_narrow, right, {}, {}, out...);
  }
  static decltype(auto) run(const at::Tensor& values, const at::Tensor& boundaries, bool is_narrow,
                            bool right, auto&... out) {
    return Searchsorted::run(boundaries, values, is_narrow, right, {}, {}, out...);
  }
};

inline void register_with(Registrar& registrar) {
  register_unique(registrar);
  registrar.on_devices<at::_ops::mode, mode, Mode>();
  registrar.on_devices<at::_ops::mode_values, mode, Mode>();
  registrar.on_devices<at::_ops::searchsorted_Tensor, searchsorted, Searchsorted>();
  registrar.on_devices<at::_ops::searchsorted_Tensor_out, searchsorted, Searchsorted>();
  registrar.on_devices<at::_ops::bucketize_Tensor, bucketize, Bucketize>();
  registrar.on_devices<at::_ops::bucketize_Tensor_out, bucketize, Bucketize>();
}

}  // namespace gemcut::torch_adapter::sets_family
